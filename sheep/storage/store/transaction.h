#pragma once

#include <cstdint>
#include <vector>

#include "protocol/blocks.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/error.h"

namespace sheepfold::store {

/// Where a block's bytes are, if it has any.
struct Place {
    /// The numbers are stored.
    enum class Kind : std::uint8_t {
        absent = 0,
        zero = 1,
        data_file = 2,
        journal = 3,
        /// In the data file, with its checksum in the ChecksumFile.
        settled = 4,
        /// In fragments, which are objects of their own.
        coded = 5,
    };

    Kind kind : 8 = Kind::absent;
    /// A block of the data file, a position in the journal, or a coding::Reference.
    std::uint64_t block : 56 = 0;

    static Place at(Kind kind, std::uint64_t block) { return {kind, block & ((1ULL << 56U) - 1)}; }
    [[nodiscard]] bool has_data() const { return is_fresh() || kind == Kind::settled; }
    /// Its checksum goes along with it, in the journal and the overlay.
    [[nodiscard]] bool is_fresh() const { return kind == Kind::data_file || kind == Kind::journal; }
    [[nodiscard]] Place plus(std::uint64_t blocks) const {
        return kind >= Kind::data_file ? at(kind, block + blocks) : *this;
    }
    bool operator==(const Place&) const = default;
};

/// New contents for blocks that lie side by side, both in the object and on disk.
struct Run {
    BlockRange range;
    /// The journal fills in the position of blocks that it carries.
    Place place;
    std::vector<std::uint64_t> checksums;
    /// The bytes, for a run that goes to the journal.
    Buffer data;
    /// Of settled blocks that a merge has taken over: the layer that their stored checksums were made for.
    LayerId origin;
};

struct Update {
    ObjectId object;
    ObjectState state;
    std::vector<Run> runs;

    static Update removal(const ObjectId& object);
    /// For a block without data, after those that are there.
    void add_marker(std::uint32_t block, BlockInfo info);
};

struct Activation {
    ShardId shard;
    /// None forgets the shard.
    Epoch epoch;
};

/// Changes that take effect together or not at all.
struct Transaction {
    std::vector<Update> updates;
    std::vector<Activation> activations;

    [[nodiscard]] bool empty() const { return updates.empty() && activations.empty(); }
    [[nodiscard]] bool touches(const ObjectId& object) const;
    [[nodiscard]] std::uint64_t inline_blocks() const;
    [[nodiscard]] std::size_t encoded_bytes() const;
    /// Leaves out the bytes and positions of inline runs, which follow each other in the frame.
    void encode(Encoder& out) const;
    static Result<Transaction> decode(Decoder& in);
};

}  // namespace sheepfold::store
