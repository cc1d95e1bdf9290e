#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace sheepfold {

/// A setting of the whole cluster, in seconds, as `collie cluster set` changes it.
struct Setting {
    std::string_view key;
    std::uint64_t initial;
    std::uint64_t max;
    std::string_view meaning;
};

inline constexpr std::uint64_t kSecondsPerYear = 365ULL * 24 * 3600;

inline constexpr Setting kRecoveryGrace{"recovery-grace", 30, kSecondsPerYear,
                                        "how long crash recovery waits for all voters"};
inline constexpr Setting kLeaveGrace{"leave-grace", 600, kSecondsPerYear,
                                     "how long an absent node keeps its place"};
inline constexpr Setting kUnstablePenalty{"unstable-penalty", 10, 3600,
                                          "the first hold-out of an unstable node; 0 turns it off"};

inline constexpr std::array kSettings{kRecoveryGrace, kLeaveGrace, kUnstablePenalty};

constexpr const Setting* find_setting(std::string_view key) {
    for (const Setting& setting : kSettings) {
        if (setting.key == key) return &setting;
    }
    return nullptr;
}

inline constexpr unsigned kDefaultCopies = 3;

constexpr unsigned default_min_copies(unsigned copies) {
    return copies - copies / 2;
}

}  // namespace sheepfold
