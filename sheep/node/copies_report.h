#pragma once

#include "control/membership/service.h"
#include "storage/replica/replica.h"

namespace sheepfold {

/// Runs for as long as the node, and keeps what its beats say of its copies up to date: how full its store
/// is, and whether it has caught up, since only then can it stand in for a slow node.
inline Task<> report_on_copies(membership::Service& membership, replica::Replica& replica) {
    constexpr Duration kInterval = 500ms;
    const membership::Report& self = membership.state().self;
    while (true) {
        co_await sleep_for(kInterval);
        if (const store::Store* store = replica.store()) {
            const health::Fullness fullness = health::fullness_of({.size = store->capacity_bytes(),
                                                                   .usable = store->usable_bytes(),
                                                                   .used = store->used_bytes(),
                                                                   .room = store->room() * kBlockBytes});
            if (fullness != self.fullness)
                membership.act(
                    [fullness](membership::Membership& protocols) { protocols.set_fullness(fullness); });
        }
        if ((!self.catching_up && self.rebalancing) || !membership.view().serving) continue;
        const auto term = co_await replica.term_for(membership.log().epoch());
        if (!term) continue;
        if (const replica::Backlog left = replica.backlog(); left.unpeered_shards + left.lacking_objects == 0)
            membership.act(&membership::Membership::caught_up);
    }
}

}  // namespace sheepfold
