#pragma once

#include <cstdint>
#include <vector>

#include "sheepfold/base/error.h"
#include "sim/stamp.h"

namespace sheepfold::sim {

/// What one client call did to one piece of a VDI, or found there.
struct Access {
    enum class Outcome : std::uint8_t {
        done,
        /// It returned an error, so a write may or may not have taken effect.
        failed,
        /// Its client hung up at `end`. It may still take effect, but not after a later write.
        abandoned,
        /// Its gateway ended at `end`. Whatever comes later finds it either done or undone for good.
        orphaned,
        /// An order that got no clear answer. It may take effect at any time from `begin` on.
        unknown,
    };

    bool write = false;
    Stamp stamp = 0;
    /// Positions in the order of all calls and returns.
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    Outcome outcome = Outcome::done;
    /// In place of `stamp`, for a write that copies from elsewhere: it sets one of these.
    std::vector<Stamp> choices;
    /// If there are any, it takes effect only on one of these values.
    std::vector<Stamp> onto;
};

/// The accesses could have happened one at a time, each between its call and its return, to a
/// register that began as zeros.
Result<> check_linearizable(std::vector<Access> history);

}  // namespace sheepfold::sim
