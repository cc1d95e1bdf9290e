#include "control/catalog/actions.h"
#include "sheepfold/base/units.h"

namespace sheepfold::catalog {

Result<> perform(Catalog& catalog, const Set& set) {
    const Setting* setting = find_setting(set.key);
    if (setting == nullptr) return fail(Code::invalid, "there is no setting {}", quoted_text(set.key));
    if (catalog.level < setting->level) return needs_level(setting->level);
    if (set.value > setting->max)
        return fail(Code::invalid, "{} must be from 0 to {}", set.key, setting->max);
    catalog.settings[set.key] = set.value;
    return {};
}

Result<> perform(Catalog& catalog, const DeclareLost& declare) {
    Incarnation& lost = catalog.lost.runs[declare.node];
    lost = std::max(lost, declare.up_to);
    return {};
}

Result<> perform(Catalog& catalog, const LoseDisk& lose) {
    if (catalog.lost.contains(lose.disk.id)) return {};
    if (lose.epoch != catalog.position.epoch) return fail(Code::retry, "the epoch has ended meanwhile");
    catalog.lost.disks.push_back(std::make_shared<LostDisk>(lose.node, lose.disk));
    return {};
}

Result<> perform(Catalog& catalog, const Drain& drain) {
    if (drain.cancel) {
        catalog.drained.erase(drain.node);
    } else {
        catalog.drained.insert(drain.node);
    }
    return {};
}

Result<> perform(Catalog& catalog, const Erase& erase) {
    const auto layout = Layout().changed(erase.copies, erase.storage);
    if (!layout) return pass_on(layout);
    if (auto checked = check_copies(layout->copies, erase.min_copies); !checked) return checked;
    for (const auto& [id, vdi] : catalog.vdis) {
        if (vdi.controls().is_protected) return check_unguarded(vdi);
    }
    catalog = {.position = catalog.position,
               .level = catalog.level,
               .next_id = catalog.next_id,
               .lost = catalog.lost,
               .maintenance = catalog.maintenance,
               .clients = catalog.clients,
               .keys = catalog.keys,
               .log = catalog.log,
               .last_log_entry = catalog.last_log_entry,
               .last_requests = catalog.last_requests};
    // A shard's holders must not change within an epoch, so the new pools begin with the next.
    const auto scheme = add_scheme(catalog, *layout, erase.min_copies, catalog.position.epoch.next());
    if (!scheme) return pass_on(scheme);
    catalog.default_scheme = *scheme;
    return {};
}

Result<> perform(Catalog& catalog, const RaiseLevel& raise) {
    if (raise.level > kHighestLevel) return fail(Code::invalid, "there is no level {}", raise.level.value);
    if (raise.level <= catalog.level) return {};
    if (raise.epoch != catalog.position.epoch) return fail(Code::retry, "the epoch has ended meanwhile");
    catalog.level = raise.level;
    // Level 1 does not record when a layer last changed.
    for (const auto before = catalog.layers.nodes(); const auto& [id, layer] : before)
        touch_layer(catalog, id);
    mark_orphans(catalog);
    return {};
}

}  // namespace sheepfold::catalog
