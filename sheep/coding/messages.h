#pragma once

#include <optional>
#include <vector>

#include "protocol/blocks.h"
#include "sheepfold/wire/frame.h"

/// Reading fragments. They are written with a protocol::WriteOrder, which replaces a whole one.
namespace sheepfold::coding {

/// Whoever has a fragment of that generation has the right bytes, so it may answer in any shard.
struct FragmentQuery {
    Epoch epoch;
    ObjectId first;
    /// In so many shards from there on.
    std::uint8_t positions = 1;
    std::uint32_t stamp = 0;
    /// May be empty, with the header.
    BlockRange rows;
    bool with_header = false;
    /// Recovery yields to it.
    bool for_client = false;

    [[nodiscard]] std::uint32_t blocks() const { return rows.count + (with_header ? 1 : 0); }
};

/// What one disk has of one fragment. A reply is any number of them, so replies can be joined end to end.
struct Piece {
    /// From the first that was asked for.
    std::uint8_t position = 0;
    bool has_clients = false;
    /// The header comes first. None for a block that is not there.
    std::vector<std::optional<std::uint64_t>> checksums;
    Buffer data;
};

wire::Message encode(const FragmentQuery& query);
wire::Message encode(Piece piece);
wire::Message joined(std::vector<wire::Message> replies);
Result<FragmentQuery> decode_fragment_query(const wire::Message& message);
/// Verifies nothing.
Result<std::vector<Piece>> decode_pieces(const wire::Reply& reply, const FragmentQuery& query);

}  // namespace sheepfold::coding
