#pragma once

#include <algorithm>
#include <cstdint>

#include "sheepfold/base/limits.h"

namespace sheepfold::store {

/// Writes up to this many blocks ride in the journal. Larger ones go once, to fresh space.
inline constexpr std::uint32_t kMaxInlineBlocks = 16;

/// Memory for a store's index, unless the operator names a size: enough for the extents of a full one.
constexpr std::uint64_t default_cache_bytes(std::uint64_t capacity_bytes) {
    return std::max(64 * kMiB, capacity_bytes / 16384);
}

/// How a store divides its capacity, in blocks.
struct Geometry {
    static constexpr std::uint64_t kIndexShare = 128;

    std::uint64_t journal = 0;
    /// The most that the data file may hold.
    std::uint64_t data = 0;
    /// Kept free for writes that were already on their way when the store became full.
    std::uint64_t reserve = 0;

    static constexpr std::uint64_t journal_for(std::uint64_t capacity_bytes) {
        return std::clamp(capacity_bytes / 16, 4 * kMiB, 128 * kMiB) / kBlockBytes;
    }

    /// The journal keeps the size that it was made with.
    static constexpr Geometry of(std::uint64_t capacity_bytes, std::uint64_t journal_blocks) {
        const std::uint64_t capacity = capacity_bytes / kBlockBytes;
        const std::uint64_t index = capacity / kIndexShare;
        return {.journal = journal_blocks,
                .data = capacity - std::min(capacity, journal_blocks + index),
                .reserve = std::min(capacity / 8, 128 * kMiB / kBlockBytes)};
    }
};

}  // namespace sheepfold::store
