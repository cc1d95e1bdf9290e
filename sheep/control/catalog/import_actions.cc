// How snapshots come in from a repository or another cluster.

#include "control/catalog/actions.h"
#include "control/catalog/names.h"
#include "sheepfold/base/units.h"

namespace sheepfold::catalog {
namespace {

Result<Vdi> check_staged(const Catalog& catalog, const Claim& claim, const std::string& name,
                         const std::string& tag) {
    auto staged = check_claim(catalog, claim);
    if (!staged) return staged;
    if (!staged->stage) return fail(Code::invalid, "the VDI is not being restored");
    if (auto named = check_name("a VDI's name", name); !named) return pass_on(named);
    if (auto named = check_name("a tag", tag); !named) return pass_on(named);
    if (auto vacant = check_vacant(catalog, name + '@' + tag); !vacant) return pass_on(vacant);
    return staged;
}

void drop_checkpoints(Catalog& catalog, const std::string& full_name) {
    std::vector<VdiId> checkpoints;
    for (const Vdi* trashed : catalog.find_trashed(full_name)) {
        if (trashed->safekeeping().partial) checkpoints.push_back(trashed->id);
    }
    for (const VdiId id : checkpoints) destroy(catalog, id);
}

}  // namespace

Result<> perform(Catalog& catalog, const Checkpoint& checkpoint) {
    const auto staged = check_staged(catalog, checkpoint.claim, checkpoint.name, checkpoint.tag);
    if (!staged) return pass_on(staged);
    if (auto shallow = check_depth(catalog, staged->layer); !shallow) return shallow;
    drop_checkpoints(catalog, checkpoint.name + '@' + checkpoint.tag);

    Vdi part = *staged;
    part.id = part.former_vdi = VdiId(catalog.next_id);
    part.name = checkpoint.name;
    part.tag = checkpoint.tag;
    part.created = checkpoint.time;
    part.identity = checkpoint.identity;
    part.owner = {};
    part.stage = {};
    part.set_controls({.trashed = std::max(checkpoint.time, WallTime(1us)),
                       .safekeeping = {.partial = checkpoint.partial}});
    catalog.put(std::move(part));
    rebase(catalog, *staged, staged->layer);
    return {};
}

Result<> perform(Catalog& catalog, const Import& import) {
    auto snapshot = check_staged(catalog, import.claim, import.name, import.tag);
    if (!snapshot) return pass_on(snapshot);
    const Vdi* kin = catalog.find(import.vdi);
    if (import.vdi && (kin == nullptr || !kin->is_listed() || kin->name != import.name))
        return fail(Code::missing, "{} has been deleted or renamed meanwhile", quoted_text(import.name));
    const Safekeeping& marks = import.safekeeping;
    if (marks.is_auxiliary() && marks.holds.empty())
        return fail(Code::invalid, "a snapshot for a backup or a mirror needs a hold");

    snapshot->name = import.name;
    snapshot->tag = import.tag;
    snapshot->created = import.time;
    snapshot->identity = import.identity;
    snapshot->former_vdi = kin == nullptr ? snapshot->id : kin->former_vdi;
    snapshot->owner = {};
    snapshot->stage = {};
    snapshot->set_safekeeping({.purpose = marks.purpose, .every = marks.every});
    touch_layer(catalog, snapshot->layer);
    catalog.put(*snapshot);
    for (const Hold& hold : marks.holds) {
        if (auto held = put_hold(catalog, snapshot->id, hold); !held) return held;
    }
    drop_checkpoints(catalog, snapshot->full_name());
    return {};
}

Result<> perform(Catalog& catalog, const Revive& revive) {
    const Vdi* found = catalog.find(revive.vdi);
    if (found == nullptr || !found->is_snapshot() || !found->is_listed())
        return fail(Code::missing, "the snapshot has been deleted");
    const Vdi snapshot = *found;
    if (auto vacant = check_vacant(catalog, snapshot.name); !vacant) return vacant;
    if (auto adopted = adopt_snapshots(catalog, snapshot.name, snapshot.former_vdi, snapshot.name); !adopted)
        return adopted;
    const VdiId id(catalog.next_id);
    rebase(catalog,
           {.id = id,
            .name = snapshot.name,
            .size = snapshot.size,
            .scheme = snapshot.scheme,
            .created = revive.time},
           snapshot.layer);
    if (revive.keeper.purpose != Purpose::mirror) return {};
    return note_arrival(catalog, id, snapshot.id, revive.keeper, VdiId());
}

}  // namespace sheepfold::catalog
