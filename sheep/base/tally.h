#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>

#include "sheepfold/base/time.h"

namespace sheepfold {

/// The requests of one kind that were carried out, and how long each took.
struct Tally {
    static constexpr std::size_t kBounds = 20;
    /// Each bucket's upper bound is twice the last: from 32 us to 17 s.
    static constexpr Duration bound(std::size_t bucket) { return Duration(32us) * (1LL << bucket); }

    void add(std::uint64_t length, Duration time) {
        const auto bucket = std::bit_width(static_cast<std::uint64_t>(std::max(time - 1ns, 0ns) / bound(0)));
        ++buckets[std::min<std::size_t>(bucket, kBounds)];
        total_time += time;
        bytes += length;
    }

    void operator+=(const Tally& other) {
        std::ranges::transform(buckets, other.buckets, buckets.begin(), std::plus());
        total_time += other.total_time;
        bytes += other.bytes;
    }

    /// The last has no bound.
    std::array<std::uint64_t, kBounds + 1> buckets{};
    Duration total_time{};
    std::uint64_t bytes = 0;
};

}  // namespace sheepfold
