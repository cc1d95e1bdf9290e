#pragma once

#include <deque>

#include "control/membership/timing.h"

namespace sheepfold::membership {

/// Adds up how long something has stood still within the last kStallWindow.
class StallMeter {
public:
    void add(Instant now, Duration stall) {
        stalls_.emplace_back(now, stall);
        total_ += stall;
    }

    /// In whole seconds, so that a report which carries it seldom changes.
    std::chrono::seconds read(Instant now) {
        for (; !stalls_.empty() && now - stalls_.front().first >= kStallWindow; stalls_.pop_front())
            total_ -= stalls_.front().second;
        return std::min(std::chrono::floor<std::chrono::seconds>(total_), kStallWindow);
    }

    [[nodiscard]] bool empty() const { return stalls_.empty(); }

private:
    std::deque<std::pair<Instant, Duration>> stalls_;
    Duration total_{};
};

}  // namespace sheepfold::membership
