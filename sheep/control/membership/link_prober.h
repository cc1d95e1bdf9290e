#pragma once

#include <map>
#include <set>

#include "control/membership/stall_meter.h"
#include "control/membership/state.h"
#include "net/peers.h"

namespace sheepfold::membership {

/// Measures the links that are in doubt, with messages too large for one frame. Real calls only raise the
/// doubt: they also wait for disks, for third nodes and behind each other, and a probe waits for none of
/// these.
class LinkProber {
public:
    /// `peers` carries nothing else.
    LinkProber(const State& state, net::Peers& peers) : state_(state), peers_(peers) {}

    /// Does nothing for null.
    void doubt(const Report* peer);
    void doubt_members();
    /// `step` is the time since the last tick in which this node ran.
    void tick(Duration step, Observations& seen);

private:
    struct Target {
        Member run;
        StallMeter meter;
        Instant doubted_until = Instant::min();
        Instant next_probe = Instant::min();
        Instant proven_until = Instant::min();
        bool probing = false;
        /// How long it has owed an answer, over all tries.
        std::optional<Duration> owed;
    };

    void find_doubts();
    void attend(Target& target, Duration step);
    Task<> probe(Target& target);

    const State& state_;
    net::Peers& peers_;

    std::map<StartId, Target> targets_;
};

}  // namespace sheepfold::membership
