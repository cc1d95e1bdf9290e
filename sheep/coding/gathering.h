#pragma once

#include <vector>

#include "coding/generation.h"
#include "coding/messages.h"
#include "net/peers.h"
#include "protocol/shard_map.h"

namespace sheepfold::coding {

/// Gets some rows of one fragment: from itself if it turns up, and otherwise by decoding them from the
/// others. Every block is verified, both as it arrives and once it is decoded.
class Gathering {
public:
    struct Wanted {
        Stripe stripe;
        std::uint32_t stamp = 0;
        unsigned position = 0;
        BlockRange rows;
        bool for_client = false;
    };

    Gathering(protocol::ShardMap& map, net::EpochCalls& peers, Wanted wanted);

    // Each of these looks further than the one before.
    Task<> ask_its_holder();
    Task<> ask_other_holders();
    /// Also those who have held the shards before. Code::retry unless it has all, or everybody has answered.
    Task<Result<>> ask_all_members();

    /// With no rows wanted, whether it has the header.
    [[nodiscard]] bool has_all() const {
        return wanted_.rows.count == 0 ? header_.has_value() : missing_ == 0;
    }
    /// For positions among the wanted rows.
    [[nodiscard]] bool has(std::uint32_t i) const { return own(i).bytes != nullptr; }
    [[nodiscard]] std::uint64_t checksum(std::uint32_t i) const { return own(i).checksum; }
    /// With zeros for what is missing.
    [[nodiscard]] Buffer data() const;
    [[nodiscard]] const std::optional<Header>& header() const { return header_; }

    /// Positions whose holders have sent bad blocks.
    std::vector<unsigned> rotten;
    std::uint64_t bytes_received = 0;
    bool met_clients = false;

private:
    /// One good block.
    struct Cell {
        std::byte* bytes = nullptr;
        std::uint64_t checksum = 0;
    };

    [[nodiscard]] const Cell& own(std::uint32_t i) const {
        return cells_[wanted_.position * wanted_.rows.count + i];
    }
    Cell& cell(unsigned position, std::uint32_t i) { return cells_[position * wanted_.rows.count + i]; }
    [[nodiscard]] const Member* holder_of(unsigned position) const;
    /// Without a position, for all. False if the node has not answered.
    Task<bool> ask(const Member& node, std::optional<unsigned> position, bool with_header);
    /// False if any block is bad.
    bool take(unsigned position, const Piece& piece, bool with_header);
    void decode();
    void decode_run(std::span<const unsigned> sources, std::uint32_t first, std::uint32_t count);

    protocol::ShardMap& map_;
    net::EpochCalls& peers_;
    Wanted wanted_;
    /// By position, and then by row.
    std::vector<Cell> cells_;
    /// What the cells point into.
    std::vector<Buffer> buffers_;
    std::optional<Header> header_;
    std::uint32_t missing_;
};

}  // namespace sheepfold::coding
