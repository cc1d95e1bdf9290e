#pragma once

#include <deque>
#include <map>

#include "control/catalog/catalog.h"
#include "control/membership/electorate.h"

namespace sheepfold::membership {

/// `first`, doubled for each earlier time, up to ten minutes.
Duration hold_out(Duration first, unsigned earlier);

/// Remembers who keeps dropping out, and how long each absent node has been away. Every node keeps its own,
/// so that any of them can take over as the master.
class AbsenceTracker {
public:
    void note_record(const EpochRecord& previous, const EpochRecord& next, const catalog::Catalog& catalog,
                     Instant now);
    /// The cluster has served for that long without the nodes on the record's leave list.
    void note_service(const EpochRecord& record, Duration time);

    [[nodiscard]] bool is_unstable(NodeId node, const catalog::Catalog& catalog, Instant now) const;
    /// Even an unstable node that is needed stays out for a moment, which grows.
    [[nodiscard]] bool has_paused(NodeId node, Instant now) const;
    /// When the next epoch with the same members may begin. Whatever keeps ending them may be there to stay.
    [[nodiscard]] Instant next_repeat() const { return next_repeat_; }
    [[nodiscard]] bool has_outstayed_grace(NodeId node, const catalog::Catalog& catalog) const;

private:
    struct Drops {
        std::deque<Instant> recent;
        unsigned penalties = 0;
        Instant held_until = Instant::min();
    };

    void note_repeat(Instant now);

    std::map<NodeId, Drops> drops_;
    /// The recent epochs that had the same members as the one before.
    std::deque<Instant> repeats_;
    Instant next_repeat_ = Instant::min();
    std::map<NodeId, Duration> absent_for_;
};

/// Whether they are the same runs, whatever else has changed about them.
bool are_same_runs(const std::vector<Member>& some, const std::vector<Member>& others);

}  // namespace sheepfold::membership
