#pragma once

#include <deque>
#include <map>

#include "catalog/catalog.h"
#include "membership/electorate.h"

namespace sheepfold::membership {

/// Remembers who keeps dropping out, and how long each absent node has been away. Every node keeps its own,
/// so that any of them can take over as the master.
class Attendance {
public:
    void note_record(const EpochRecord& previous, const EpochRecord& next, const catalog::Catalog& catalog,
                     Instant now);
    /// The cluster has served for that long without the nodes on the record's leave list.
    void note_service(const EpochRecord& record, Duration time);

    [[nodiscard]] bool is_unstable(NodeId node, const catalog::Catalog& catalog, Instant now) const;
    [[nodiscard]] bool has_outstayed_grace(NodeId node, const catalog::Catalog& catalog) const;

private:
    struct Drops {
        std::deque<Instant> recent;
        unsigned penalties = 0;
        Instant held_until = Instant::min();
    };

    std::map<NodeId, Drops> drops_;
    std::map<NodeId, Duration> absent_for_;
};

}  // namespace sheepfold::membership
