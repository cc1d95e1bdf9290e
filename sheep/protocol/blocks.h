#pragma once

#include <bitset>
#include <cstdint>
#include <memory>
#include <vector>

#include "sheepfold/base/buffer.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/error.h"
#include "sheepfold/base/hash.h"
#include "sheepfold/base/ids.h"
#include "sheepfold/base/limits.h"

namespace sheepfold {

/// Consecutive blocks of one object.
struct BlockRange {
    std::uint32_t first = 0;
    std::uint32_t count = 0;

    [[nodiscard]] constexpr std::uint32_t end() const { return first + count; }
    [[nodiscard]] constexpr bool valid() const {
        return count > 0 && first < kBlocksPerObject && count <= kBlocksPerObject - first;
    }
    [[nodiscard]] constexpr bool overlaps(BlockRange other) const {
        return first < other.end() && other.first < end();
    }
};

inline constexpr BlockRange kWholeObject{.first = 0, .count = kBlocksPerObject};

/// The numbers are stored and sent.
enum class BlockState : std::uint8_t {
    absent = 0,  ///< Never written in this layer.
    zero = 1,    ///< Trimmed or zeroed: a marker that takes no space.
    data = 2,
    coded = 3,  ///< A marker that says where in the fragments of its layer the data is.
};

struct BlockInfo {
    BlockState state = BlockState::absent;
    /// Of data, unless only the map was asked for. A coded block has its coding::Reference here instead.
    std::uint64_t checksum = 0;

    [[nodiscard]] bool has_checksum() const { return state >= BlockState::data; }
    bool operator==(const BlockInfo&) const = default;
};

struct Blocks {
    std::vector<BlockInfo> infos;
    /// A block for each info, with zeros where it has no data; or empty, if none has any.
    Buffer data;
};

inline MutableBytes block_at(const Buffer& buffer, std::size_t position) {
    return buffer.bytes().subspan(position * kBlockBytes, kBlockBytes);
}

inline std::uint64_t identity_of(LayerId layer, std::uint32_t index, std::uint32_t block) {
    return mix(mix(layer.value) + std::uint64_t{index} * kBlocksPerObject + block);
}

/// Covers the block's identity too, so that good bytes in the wrong place are caught.
inline std::uint64_t block_checksum(const ObjectId& object, std::uint32_t block, Bytes contents) {
    return hash_bytes(as_text(contents)) ^ identity_of(object.layer, object.index, block);
}

/// Turns a block's checksum into the one that it has in the layer `other`, or back. None changes nothing.
inline std::uint64_t rekeyed(std::uint64_t checksum, const ObjectId& object, std::uint32_t block,
                             LayerId other) {
    if (!other) return checksum;
    return checksum ^ identity_of(object.layer, object.index, block) ^
           identity_of(other, object.index, block);
}

using BlockSet = std::bitset<kBlocksPerObject>;

inline BlockSet set_of(BlockRange range) {
    return ~BlockSet() >> (kBlocksPerObject - range.count) << range.first;
}

/// Empty for an empty set.
std::string encode_block_set(const BlockSet& blocks);
Result<BlockSet> decode_block_set(std::string_view bytes);

/// What is wrong with some blocks of an object. A mark ends when its block is overwritten.
struct Marks {
    /// Their contents are unknown, and what the block map has for them is older. Equal versions have the
    /// same.
    BlockSet lost;
    /// They fail their checksums here, and no member had a good copy when this node last looked.
    BlockSet bad;

    void encode(Encoder& out) const;
    static Marks decode(Decoder& in);
    static constexpr std::size_t kEncodedBytes = 2 * kBlocksPerObject / 8;
};

/// Null for none, which nearly all objects have.
using MarksPointer = std::shared_ptr<const Marks>;
MarksPointer share(const Marks& marks);

/// A gateway's change to one object.
struct Write {
    /// What becomes of the blocks if there is no data. The numbers are sent.
    enum class Filler : std::uint8_t {
        zeros = 0,
        /// They become absent, so that reads fall through again.
        nothing = 1,
        /// Only their mark changes.
        unchanged = 2,
        /// `checksums` has a reference or one of the two values below for each block, or is empty and changes
        /// none. Lost blocks stay lost.
        coded = 3,
    };
    static constexpr std::uint64_t kKeepBlock = 0;
    static constexpr std::uint64_t kLoseBlock = 1;
    /// What is left to do for the encoder. The numbers are sent.
    enum class Encoding : std::uint8_t {
        /// The layer has no code.
        none = 0,
        due = 1,
        /// The encoder has just looked at the object, and will have to again.
        put_off = 2,
        done = 3,
    };
    enum class Mark : std::uint8_t { none, lost, bad };

    ObjectId object;
    BlockRange range;
    Version follows;
    /// Equal to `follows` when bad blocks are mended or marked.
    Version makes;
    std::vector<std::uint64_t> checksums;
    Buffer data;
    Filler filler = Filler::zeros;
    Mark mark = Mark::none;
    Encoding encoding = Encoding::none;
    /// This many blocks from the object's start were lost in a gap, which its marks do not say yet.
    std::uint32_t lost_in_gap = 0;
};

/// A gateway's order that an object take over the blocks that another layer has in its place. It moves no
/// data, and leaves the other object as it is.
struct Adoption {
    ObjectId object;
    Version follows;
    Version makes;
    LayerId from;
    Version from_version;

    [[nodiscard]] ObjectId source() const {
        return {.shard = object.shard, .layer = from, .index = object.index};
    }
};

struct ObjectState {
    /// Of the blocks that are here.
    Version version;
    /// Set while this node lacks the version that peering chose.
    Version wanted;
    MarksPointer marks;
    /// It is in a coded layer, and has changed since the encoder was last done with it.
    bool unsettled = false;

    [[nodiscard]] bool exists() const { return version || wanted; }
    [[nodiscard]] bool lacking() const { return static_cast<bool>(wanted); }
    /// The version that this node vouches for in peering.
    [[nodiscard]] Version reported() const { return wanted ? wanted : version; }
    [[nodiscard]] BlockSet lost() const { return marks ? marks->lost : BlockSet(); }
    [[nodiscard]] BlockSet bad() const { return marks ? marks->bad : BlockSet(); }
    [[nodiscard]] ObjectState after(const Write& write) const;
    /// Leaves out the bad blocks, which are each holder's own.
    bool operator==(const ObjectState& other) const {
        return version == other.version && wanted == other.wanted && lost() == other.lost() &&
               unsettled == other.unsettled;
    }
};

}  // namespace sheepfold
