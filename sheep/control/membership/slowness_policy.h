#pragma once

#include "control/membership/state.h"

namespace sheepfold::membership {

/// Decides when this node is so slow that it asks to be set aside, and when it may return. Each node judges
/// only itself, from the reports of all, so no two can disagree on who is the master then. Does no I/O.
class SlownessPolicy {
public:
    explicit SlownessPolicy(State& state) : state_(state) {}

    /// Every tick.
    void review();
    /// This run has become a member, which it was not in the epoch before.
    void note_joining();

private:
    State& state_;
    unsigned strikes_ = 0;
    /// Until then it stays as it is, in or out.
    Instant settled_until_ = Instant::min();
    Instant last_slow_ = Instant::min();
};

}  // namespace sheepfold::membership
