#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/clock_cache.h"
#include "sheepfold/base/hash.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::volume {

inline constexpr std::uint64_t kDefaultMemoryBytes = 64 * kMiB;

struct Shortcut;

/// What a gateway remembers of objects, to spare its holders some questions. All its VDIs share the budget.
struct Memory {
    /// Each Writer and each Chain has a number of its own, so what others have left is never found again.
    struct Key {
        std::uint64_t user = 0;
        std::uint64_t layer = 0;
        std::uint32_t index = 0;

        bool operator==(const Key&) const = default;
    };
    struct KeyHash {
        std::size_t operator()(const Key& key) const noexcept {
            return mix(mix(mix(key.user) + key.layer) + key.index);
        }
    };
    /// Of the last writes in this epoch to neighbouring objects; 0 if it is not known.
    using Sequences = std::array<std::uint32_t, 64>;
    /// The blocks of an object up to `end` are in the layer at that position of a chain, or in none.
    struct Stretch {
        std::uint16_t end = 0;
        std::uint16_t depth = 0;
    };

    explicit Memory(std::uint64_t bytes) : sequences(bytes / 2), depths(bytes / 2), shortcuts(bytes / 2) {}

    ClockCache<Key, Sequences, KeyHash> sequences;
    ClockCache<Key, std::vector<Stretch>, KeyHash> depths;
    ClockCache<Key, std::shared_ptr<Shortcut>, KeyHash> shortcuts;
    std::uint64_t users = 0;
};

}  // namespace sheepfold::volume
