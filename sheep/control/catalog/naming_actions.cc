// The changes that take names away and give them: deletion, the trash and renaming.

#include "control/catalog/actions.h"
#include "control/catalog/names.h"
#include "sheepfold/base/units.h"

namespace sheepfold::catalog {
namespace {

/// Changes to the catalog end all pointers into it.
std::vector<Vdi> copies_of_all(const std::vector<const Vdi*>& vdis) {
    std::vector<Vdi> copies;
    copies.reserve(vdis.size());
    for (const Vdi* vdi : vdis) copies.push_back(*vdi);
    return copies;
}

void set_trashed(Vdi& vdi, WallTime time) {
    Controls controls = vdi.controls();
    controls.trashed = time;
    vdi.set_controls(std::move(controls));
}

/// After any namesake's, whatever the clocks say, so that the latest one is known.
WallTime time_for_trash(const Catalog& catalog, const Vdi& vdi, WallTime time) {
    const std::vector<const Vdi*> namesakes = catalog.find_trashed(vdi.full_name());
    return std::max(time, (namesakes.empty() ? WallTime() : namesakes.front()->controls().trashed) + 1us);
}

std::vector<Vdi> snapshots_trashed_with(const Catalog& catalog, const Vdi& vdi) {
    std::vector<Vdi> snapshots;
    const WallTime time = vdi.controls().trashed;
    for (auto entry = catalog.trash_by_time.lower_bound({time, VdiId()});
         entry != catalog.trash_by_time.end() && entry->first.first == time; ++entry) {
        const Vdi& other = catalog.vdis.at(entry->first.second);
        if (other.former_vdi == vdi.id) snapshots.push_back(other);
    }
    return snapshots;
}

void rename_trashed_snapshots(Catalog& catalog, const std::string& old_name, const Vdi& vdi) {
    const std::string prefix = Catalog::name_key(old_name + '@');
    const auto trash = catalog.trash;
    for (auto entry = trash.lower_bound({prefix, VdiId()});
         entry != trash.end() && entry->first.first.starts_with(prefix); ++entry) {
        Vdi snapshot = catalog.vdis.at(entry->first.second);
        if (snapshot.former_vdi != vdi.id) continue;
        snapshot.name = vdi.name;
        catalog.put(std::move(snapshot));
    }
}

Result<> put_under_free_name(Catalog& catalog, Vdi vdi) {
    if (auto free = check_name_free(catalog, vdi.full_name()); !free) return free;
    catalog.put(std::move(vdi));
    return {};
}

Result<> undelete_snapshot(Catalog& catalog, Vdi snapshot) {
    set_trashed(snapshot, {});
    if (const Vdi* vdi = catalog.find(snapshot.former_vdi); vdi != nullptr && !vdi->is_snapshot()) {
        snapshot.name = vdi->name;
        if (!vdi->is_trashed()) snapshot.former_vdi = {};
    }
    return put_under_free_name(catalog, std::move(snapshot));
}

/// From TAG, @TAG or NAME@TAG.
Result<> retag(Vdi& snapshot, const std::string& new_name) {
    const std::size_t at = new_name.find('@');
    if (at != std::string::npos && at != 0 && new_name.substr(0, at) != snapshot.name)
        return fail(Code::invalid, "a snapshot stays with its VDI, so only its tag can change");
    disown(snapshot);
    snapshot.tag = at == std::string::npos ? new_name : new_name.substr(at + 1);
    return check_name("a tag", snapshot.tag);
}

}  // namespace

void destroy(Catalog& catalog, VdiId id) {
    const LayerId layer = catalog.vdis.at(id).layer;
    const LayerTree before = catalog.layers;
    catalog.remove(id);
    thin_beneath(catalog, before, layer);
    const auto attributes = catalog.attributes;
    for (auto entry = attributes.lower_bound({id, ""}); entry != attributes.end() && entry->first.first == id;
         ++entry)
        catalog.put(entry->first, nullptr);
}

VdiId vdi_of(const Catalog& catalog, const Vdi& image) {
    if (!image.is_snapshot()) return image.id;
    if (image.former_vdi) return image.former_vdi;
    const auto vdi = catalog.find(image.name);
    return vdi ? (*vdi)->id : image.id;
}

Result<> adopt_snapshots(Catalog& catalog, const std::string& name, VdiId former,
                         const std::string& new_name) {
    for (Vdi& snapshot : copies_of_all(catalog.snapshots_of(name))) {
        if (snapshot.former_vdi != former) continue;
        snapshot.former_vdi = {};
        snapshot.name = new_name;
        if (auto free = name == new_name ? Result<>() : check_name_free(catalog, snapshot.full_name()); !free)
            return free;
        catalog.put(std::move(snapshot));
    }
    return {};
}

void mark_orphans(Catalog& catalog) {
    for (const auto before = catalog.vdis; const auto& [id, snapshot] : before) {
        if (!snapshot.is_snapshot()) continue;
        // A restore makes the snapshot before its VDI, but in the same family.
        if (const auto vdi = catalog.find(snapshot.name);
            vdi && ((*vdi)->id < id ||
                    catalog.layers.at((*vdi)->layer).family == catalog.layers.at(snapshot.layer).family))
            continue;
        Vdi orphan = snapshot;
        orphan.former_vdi = catalog.layers.at(snapshot.layer).family;
        catalog.put(std::move(orphan));
    }
}

Result<> perform(Catalog& catalog, const DeleteVdi& remove) {
    const auto found = catalog.find(remove.name);
    if (!found) return pass_on(found);
    std::vector<Vdi> doomed{**found};
    const VdiId former = vdi_of(catalog, **found);
    const WallTime time = time_for_trash(catalog, **found, remove.time);
    const std::string name = (*found)->name;
    const bool takes_vdi = !(*found)->is_snapshot();
    if (catalog.level >= kLevel2 && takes_vdi) {
        for (Vdi& snapshot : copies_of_all(catalog.own_snapshots(**found))) {
            snapshot.former_vdi = former;
            if (remove.purge) doomed.push_back(snapshot);
            catalog.put(std::move(snapshot));
        }
    }
    // From the top down, so that no layer is walked through again and again.
    std::ranges::sort(doomed.begin() + 1, doomed.end(), std::greater(), &Vdi::id);
    for (Vdi& vdi : doomed) {
        if (auto free = check_unguarded(vdi); !free) return free;
        if (!remove.trash && catalog.get(kTrash) == 0) {
            destroy(catalog, vdi.id);
            continue;
        }
        if (vdi.is_snapshot()) vdi.former_vdi = former;
        set_trashed(vdi, time);
        catalog.put(std::move(vdi));
    }
    if (takes_vdi && catalog.find(former) == nullptr) drop_auxiliary_snapshots(catalog, name, former);
    return {};
}

Result<> perform(Catalog& catalog, const Undelete& undelete) {
    const Vdi* found = catalog.find(undelete.vdi);
    if (found == nullptr || !found->is_trashed()) return fail(Code::missing, "it is no longer in the trash");
    if (found->safekeeping().partial)
        return fail(Code::failed,
                    "{} is only the part that a restore or a mirror has brought so far; run that again",
                    quoted_text(found->full_name()));
    Vdi vdi = *found;
    if (vdi.is_snapshot()) {
        if (auto named = undelete.new_name.empty() ? Result<>() : retag(vdi, undelete.new_name); !named)
            return named;
        return undelete_snapshot(catalog, std::move(vdi));
    }
    std::vector<Vdi> snapshots = snapshots_trashed_with(catalog, vdi);
    const std::string old_name = vdi.name;
    if (!undelete.new_name.empty()) vdi.name = undelete.new_name;
    set_trashed(vdi, {});
    Result<> outcome = check_name("a VDI's name", vdi.name);
    if (outcome) outcome = put_under_free_name(catalog, vdi);
    if (outcome) outcome = adopt_snapshots(catalog, old_name, vdi.id, vdi.name);
    for (Vdi& snapshot : snapshots) {
        if (outcome) outcome = undelete_snapshot(catalog, std::move(snapshot));
    }
    if (outcome) rename_trashed_snapshots(catalog, old_name, vdi);
    return outcome;
}

Result<> perform(Catalog& catalog, const EmptyTrash& empty) {
    for (const VdiId id : empty.vdis) {
        const Vdi* vdi = catalog.find(id);
        if (vdi == nullptr || !vdi->is_trashed() || vdi->controls().trashed > empty.time) continue;
        if (!vdi->is_snapshot()) drop_auxiliary_snapshots(catalog, std::string(vdi->name), id);
        destroy(catalog, id);
    }
    return {};
}

Result<> perform(Catalog& catalog, const Rename& rename) {
    const auto found = catalog.find(rename.name);
    if (!found) return pass_on(found);
    Vdi vdi = **found;
    if (vdi.is_snapshot()) {
        if (auto named = retag(vdi, rename.new_name); !named) return named;
        return put_under_free_name(catalog, std::move(vdi));
    }
    if (auto named = check_name("a VDI's name", rename.new_name); !named) return named;
    const std::string old_name = std::exchange(vdi.name, rename.new_name);
    if (auto put = put_under_free_name(catalog, vdi); !put) return put;
    rename_trashed_snapshots(catalog, old_name, vdi);
    return adopt_snapshots(catalog, old_name, VdiId(), rename.new_name);
}

}  // namespace sheepfold::catalog
