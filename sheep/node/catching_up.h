#pragma once

#include "membership/service.h"
#include "replica/replica.h"

namespace sheepfold {

/// Runs for as long as the node. After each time that it joins, tells membership once its copies are current,
/// since only then can they stand in for those of a slow node.
inline Task<> report_catching_up(membership::Service& membership, replica::Replica& replica) {
    constexpr Duration kInterval = 500ms;
    while (true) {
        co_await sleep_for(kInterval);
        if (!membership.state().self.catching_up || !membership.view().serving) continue;
        const auto term = co_await replica.term_for(membership.log().epoch());
        if (!term) continue;
        if (const replica::Backlog left = replica.backlog(); left.unpeered_shards + left.lacking_objects == 0)
            membership.act(&membership::Membership::caught_up);
    }
}

}  // namespace sheepfold
