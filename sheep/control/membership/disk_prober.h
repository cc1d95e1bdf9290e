#pragma once

#include "control/membership/stall_meter.h"
#include "control/membership/state.h"
#include "sheepfold/async/scheduler.h"

namespace sheepfold::membership {

/// The object store's disk, as membership sees it.
class WatchedDisk {
public:
    virtual ~WatchedDisk() = default;

    /// When the oldest operation that it has not finished began.
    virtual std::optional<Instant> busy_since() = 0;
    /// Whether it has owed work ever since the last call, and finished none. A disk that is merely busy
    /// finishes some, however long its queue is.
    virtual bool has_stood_still() = 0;
    /// A read and a durable write that change nothing.
    virtual Task<> probe() = 0;
};

/// Measures how long this node's disk stands still. While any disk is in doubt it gives its own some work, so
/// that an idle one can be compared, and one that is set aside shows whether it is still bad.
class DiskProber {
public:
    DiskProber(const State& state, WatchedDisk& disk) : state_(state), disk_(disk) {}

    /// `step` is the time since the last tick in which this node ran.
    void tick(Duration step, Observations& seen);

private:
    Task<> probe();

    const State& state_;
    WatchedDisk& disk_;
    StallMeter meter_;
    Instant next_probe_ = Instant::min();
};

}  // namespace sheepfold::membership
