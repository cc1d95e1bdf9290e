// A mirror's copy changes only by moving from one snapshot to the next, and only if that loses no write.

#include "control/catalog/actions.h"
#include "sheepfold/base/units.h"

namespace sheepfold::catalog {

Result<> check_not_a_copy(const Vdi& vdi) {
    if (!vdi.safekeeping().is_copy) return {};
    return fail(Code::failed, "{} is a mirror's copy; 'collie mirror promote' lets it change",
                quoted_text(vdi.name));
}

Result<> note_arrival(Catalog& catalog, VdiId copy, VdiId snapshot, const Keeper& keeper, VdiId previous) {
    Vdi vdi = catalog.vdis.at(copy);
    Safekeeping safekeeping = vdi.safekeeping();
    safekeeping.is_copy = true;
    safekeeping.expendable = false;
    safekeeping.point = snapshot;
    vdi.set_safekeeping(std::move(safekeeping));
    catalog.put(vdi);

    // What was waiting to go the other way is older than this, and must never be sent.
    std::vector<VdiId> others;
    for (const Vdi* other : catalog.snapshots_of(vdi.name)) {
        if (other->id != snapshot && other->id != previous) others.push_back(other->id);
    }
    for (const VdiId other : others) release_hold(catalog, other, keeper);
    return put_hold(catalog, snapshot, {.keeper = keeper, .state = Hold::State::received});
}

Result<> perform(Catalog& catalog, const Advance& advance) {
    auto vdi = check_order(catalog, advance.claim);
    if (!vdi) return pass_on(vdi);
    const Safekeeping copy = vdi->safekeeping();
    if (!copy.is_copy || copy.term != advance.term)
        return fail(Code::failed, "{} has been promoted meanwhile", quoted_text(vdi->name));
    const Vdi* snapshot = catalog.find(advance.vdi);
    if (snapshot == nullptr || !snapshot->is_snapshot() || !snapshot->is_listed() ||
        vdi_of(catalog, *snapshot) != vdi->id)
        return fail(Code::missing, "the snapshot to move on to has been deleted");
    if (copy.point == advance.vdi) return {};
    if (!copy.expendable && (!advance.follows || (copy.point && copy.point != advance.follows)))
        return fail(Code::failed, "another mirror has moved {} on meanwhile", quoted_text(vdi->name));

    vdi->size = snapshot->size;
    rebase(catalog, *vdi, snapshot->layer);
    // Whoever is reading the last point has until the next to finish.
    return note_arrival(catalog, vdi->id, advance.vdi, advance.keeper, copy.point);
}

Result<> perform(Catalog& catalog, const SetRole& change) {
    if (auto found = check_order(catalog, change.claim); !found) return pass_on(found);
    const bool discards = change.is_copy && !change.tag.empty();
    if (discards) {
        const TakeSnapshot keep{
            .claim = change.claim, .tag = change.tag, .time = change.time, .identity = change.identity};
        if (auto kept = perform(catalog, keep); !kept) return kept;
    }
    Vdi vdi = catalog.vdis.at(change.claim.vdi);
    Safekeeping safekeeping = vdi.safekeeping();
    if (safekeeping.is_copy == change.is_copy && !discards) return {};
    safekeeping.is_copy = change.is_copy;
    safekeeping.expendable = discards;
    safekeeping.point = {};
    ++safekeeping.term;
    vdi.set_safekeeping(std::move(safekeeping));
    // No write that was let in before is sent or tried again unasked.
    vdi.generation = vdi.generation.next();
    catalog.put(std::move(vdi));
    return {};
}

}  // namespace sheepfold::catalog
