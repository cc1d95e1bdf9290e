#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "sheepfold/base/limits.h"
#include "sheepfold/cluster/level.h"

namespace sheepfold {

/// A setting of the whole cluster, as `collie cluster set` changes it.
struct Setting {
    enum class Unit : std::uint8_t { seconds, bytes_a_second, on_or_off };

    std::string_view key;
    std::uint64_t initial;
    std::uint64_t max;
    std::string_view meaning;
    Unit unit = Unit::seconds;
    /// That which the cluster must have before it can be changed.
    Level level = kLevel1;
};

inline constexpr std::uint64_t kSecondsPerYear = 365ULL * 24 * 3600;

inline constexpr Setting kRecoveryGrace{"recovery-grace", 30, kSecondsPerYear,
                                        "how long crash recovery waits for all voters"};
inline constexpr Setting kLeaveGrace{"leave-grace", 600, kSecondsPerYear,
                                     "how long an absent node keeps its place"};
inline constexpr Setting kUnstablePenalty{"unstable-penalty", 10, 3600,
                                          "the first hold-out of an unstable node; 0 turns it off"};

inline constexpr Setting kRecoveryRate{"recovery-rate", 0, kTiB,
                                       "how fast each node copies; 0 yields to client I/O",
                                       Setting::Unit::bytes_a_second};
inline constexpr Setting kRecoveryEnabled{
    "recovery", 1, 1, "whether missing copies are made in the background", Setting::Unit::on_or_off};
inline constexpr Setting kScrubRate{"scrub-rate", 2 * kMiB, kTiB,
                                    "how fast each disk verifies its blocks at least; 0 turns it off",
                                    Setting::Unit::bytes_a_second};
inline constexpr Setting kScrubPeriod{
    "scrub-period",         7ULL * 24 * 3600,
    kSecondsPerYear,        "how long verifying a whole disk may take; 0 sets no bound",
    Setting::Unit::seconds, kLevel2};

inline constexpr Setting kTrash{
    "trash", 0, 1, "whether every delete goes to the trash", Setting::Unit::on_or_off, kLevel2};
inline constexpr Setting kTrashTime{"trash-time",           7ULL * 24 * 3600,
                                    kSecondsPerYear,        "how long the trash keeps a VDI",
                                    Setting::Unit::seconds, kLevel2};
inline constexpr Setting kEncodeDelay{
    "encode-delay",         600,
    kSecondsPerYear,        "how long an object of a coded VDI rests before a small change is encoded",
    Setting::Unit::seconds, kLevel2};

inline constexpr std::array kSettings{kRecoveryGrace,   kLeaveGrace, kUnstablePenalty, kRecoveryRate,
                                      kRecoveryEnabled, kScrubRate,  kScrubPeriod,     kTrash,
                                      kTrashTime,       kEncodeDelay};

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
