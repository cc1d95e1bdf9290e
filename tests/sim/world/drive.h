#pragma once

#include <cstdint>

#include "sheepfold/async/scheduler.h"
#include "sheepfold/base/error.h"
#include "sim/world/world.h"

namespace sheepfold::sim {

/// What the files and tables of one disk share: its speed and its faults.
struct Drive {
    static constexpr Duration kBetweenStalls = 100ms;

    World& world;
    Latency latency{.least = 20us, .most = 300us};
    /// In true time. Nothing completes before.
    Duration stalled_until{};
    /// It stalls this long again and again, with `kBetweenStalls` of work in between.
    Duration recurring_stall{};
    /// Added to every operation.
    Duration slowness{};
    /// What files may still grow by.
    std::uint64_t free_bytes = UINT64_MAX;
    /// The next sync or durable write fails, and what it covered may or may not be on the disk.
    bool fail_next_sync = false;
    /// Every read and sync fails, as when a cable is out.
    bool broken = false;
    /// Writes and syncs of files that have begun or ended.
    std::uint64_t steps = 0;

    Duration draw_delay() {
        if (recurring_stall > 0s && world.now() > stalled_until + kBetweenStalls)
            stalled_until = world.now() + recurring_stall;
        return std::max(latency.draw(world.dice()) + slowness, stalled_until - world.now());
    }
    [[nodiscard]] Result<> try_read() const {
        return broken ? fail(Code::failed, "cannot read: Input/output error") : Result<>();
    }
    Result<> try_sync() {
        if (!std::exchange(fail_next_sync, false) && !broken) return {};
        world.trace("a sync fails");
        return fail(Code::failed, "cannot sync: Input/output error");
    }
};

}  // namespace sheepfold::sim
