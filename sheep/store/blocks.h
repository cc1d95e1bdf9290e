#pragma once

#include <cstdint>
#include <vector>

#include "sheepfold/base/buffer.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/hash.h"
#include "sheepfold/base/ids.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::store {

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
};

struct BlockInfo {
    BlockState state = BlockState::absent;
    /// Zero unless the block holds data.
    std::uint64_t checksum = 0;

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

/// Covers the block's identity too, so that good bytes in the wrong place are caught.
inline std::uint64_t block_checksum(const ObjectId& object, std::uint32_t block, Bytes contents) {
    const std::uint64_t position = std::uint64_t{object.index} * kBlocksPerObject + block;
    return hash_bytes(as_text(contents)) ^ mix(mix(object.layer.value) + position);
}

/// A gateway's change to one object.
struct Write {
    ObjectId object;
    BlockRange range;
    Version follows;
    /// Equal to `follows` when bad blocks are mended.
    Version makes;
    std::vector<std::uint64_t> checksums;
    /// Empty for zero markers.
    Buffer data;
    /// Without data: makes the blocks absent, so that reads fall through again.
    bool clears = false;
};

struct ObjectState {
    /// Of the blocks that are here.
    Version version;
    /// Set while this node lacks the version that peering chose.
    Version wanted;

    [[nodiscard]] bool exists() const { return version || wanted; }
    [[nodiscard]] bool lacking() const { return static_cast<bool>(wanted); }
    /// The version that this node vouches for in peering.
    [[nodiscard]] Version reported() const { return wanted ? wanted : version; }
    bool operator==(const ObjectState&) const = default;
};

}  // namespace sheepfold::store
