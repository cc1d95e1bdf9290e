// The holds that backups and mirrors have on snapshots.

#include "control/catalog/actions.h"
#include "control/catalog/names.h"
#include "sheepfold/base/units.h"

namespace sheepfold::catalog {

Result<> put_hold(Catalog& catalog, VdiId snapshot, const Hold& hold) {
    if (hold.keeper.purpose != Purpose::backup && hold.keeper.purpose != Purpose::mirror)
        return fail(Code::invalid, "only a repository or a mirror holds snapshots");
    if (auto named = check_text("the name of a repository or cluster", hold.keeper.peer); !named)
        return named;
    Vdi held = catalog.vdis.at(snapshot);
    Safekeeping safekeeping = held.safekeeping();
    std::erase_if(safekeeping.holds, [&hold](const Hold& other) { return other.keeper == hold.keeper; });
    if (safekeeping.holds.size() >= kMaxHolds)
        return fail(Code::full, "at most {} repositories and mirrors hold one snapshot", kMaxHolds);
    safekeeping.holds.push_back(hold);
    held.set_safekeeping(std::move(safekeeping));
    catalog.put(std::move(held));
    return {};
}

void release_hold(Catalog& catalog, VdiId snapshot, const Keeper& keeper) {
    Vdi held = catalog.vdis.at(snapshot);
    Safekeeping safekeeping = held.safekeeping();
    if (std::erase_if(safekeeping.holds, [&keeper](const Hold& hold) { return hold.keeper == keeper; }) == 0)
        return;
    const bool is_spent = safekeeping.is_auxiliary() && safekeeping.holds.empty();
    if (is_spent && !held.controls().is_protected) return destroy(catalog, snapshot);
    held.set_safekeeping(std::move(safekeeping));
    if (is_spent) disown(held);
    catalog.put(std::move(held));
}

Result<> dedicate(Catalog& catalog, VdiId snapshot, const Keeper& keeper) {
    Vdi taken = catalog.vdis.at(snapshot);
    taken.set_safekeeping({.purpose = keeper.purpose});
    catalog.put(std::move(taken));
    return put_hold(catalog, snapshot, {.keeper = keeper});
}

void drop_auxiliary_snapshots(Catalog& catalog, const std::string& name, VdiId former) {
    std::vector<VdiId> spent;
    for (const Vdi* snapshot : catalog.snapshots_of(name)) {
        if (snapshot->former_vdi == former && snapshot->safekeeping().is_auxiliary() &&
            !snapshot->controls().is_protected)
            spent.push_back(snapshot->id);
    }
    for (const VdiId id : spent) destroy(catalog, id);
}

void disown(Vdi& snapshot) {
    Safekeeping safekeeping = snapshot.safekeeping();
    safekeeping.purpose = Purpose::user;
    safekeeping.every = {};
    snapshot.set_safekeeping(std::move(safekeeping));
}

Result<> perform(Catalog& catalog, const SetHolds& change) {
    if (change.vdis.size() > kMaxSnapshotsAtOnce)
        return fail(Code::invalid, "one change holds at most {} snapshots", kMaxSnapshotsAtOnce);
    for (const VdiId id : change.vdis) {
        const Vdi* snapshot = catalog.find(id);
        if (snapshot == nullptr || !snapshot->is_snapshot() || !snapshot->is_listed()) continue;
        if (change.cancel) {
            release_hold(catalog, id, change.hold.keeper);
        } else if (auto held = put_hold(catalog, id, change.hold); !held) {
            return held;
        }
    }
    return {};
}

}  // namespace sheepfold::catalog
