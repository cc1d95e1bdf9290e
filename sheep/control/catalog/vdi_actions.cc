#include "control/catalog/actions.h"
#include "control/catalog/names.h"
#include "control/catalog/vetting.h"
#include "sheepfold/base/units.h"

namespace sheepfold::catalog {
namespace {

Result<> check_size(std::uint64_t size) {
    if (size >= 1 && size <= kMaxVdiBytes) return {};
    return fail(Code::invalid, "a VDI's size must be from 1 B to {}", format_size(kMaxVdiBytes));
}

/// A full restore makes a VDI too, and never joins one that exists.
Result<> check_restorable(const Catalog& catalog, const std::string& name, const std::string& tag,
                          bool incremental) {
    if (auto named = check_name("a VDI's name", name); !named) return named;
    if (auto named = check_name("a tag", tag); !named) return named;
    if (auto vacant = check_vacant(catalog, name); !vacant && !(incremental && catalog.has_name(name)))
        return vacant;
    return check_vacant(catalog, name + '@' + tag);
}

/// It starts a family, so that the clones of one image do not all burden the same nodes.
void add_vdi(Catalog& catalog, Vdi vdi, LayerId parent) {
    vdi.id = VdiId(catalog.next_id);
    vdi.layer = add_layer(catalog, parent, vdi.id, vdi.scheme);
    catalog.put(std::move(vdi));
}

}  // namespace

Result<> check_vacant(const Catalog& catalog, const std::string& full_name) {
    if (auto free = check_name_free(catalog, full_name); !free) return free;
    if (catalog.level < kLevel2 && catalog.vdis.size() >= kMaxVdisAtLevel1) {
        return fail(Code::full,
                    "a cluster holds at most {} VDIs and snapshots until 'collie cluster upgrade'",
                    kMaxVdisAtLevel1);
    }
    if (catalog.vdis.size() < kMaxVdis) return {};
    return fail(Code::full, "a cluster holds at most {} VDIs and snapshots", kMaxVdis);
}

Result<> check_depth(const Catalog& catalog, LayerId layer) {
    if (catalog.chain(layer).size() <= kMaxSnapshots) return {};
    return fail(Code::full, "a VDI rests on at most {} snapshots; delete some, or flatten it", kMaxSnapshots);
}

Result<Vdi> check_claim(const Catalog& catalog, const Claim& claim) {
    const Vdi* vdi = catalog.find(claim.vdi);
    if (vdi == nullptr || vdi->is_snapshot()) return fail(Code::missing, "the VDI has been deleted");
    if (vdi->generation != claim.generation) return fail(Code::retry, "the VDI has changed hands meanwhile");
    if (claim.epoch != catalog.position.epoch) return fail(Code::retry, "the epoch has ended meanwhile");
    return *vdi;
}

Result<Vdi> check_order(const Catalog& catalog, const Claim& claim) {
    auto vdi = check_claim(catalog, claim);
    if (vdi && vdi->is_trashed()) return fail(Code::missing, "the VDI has been deleted");
    return vdi;
}

Result<> perform(Catalog& catalog, const CreateVdi& create) {
    if (auto named = check_name("a VDI's name", create.name); !named) return named;
    if (auto sized = check_size(create.size); !sized) return sized;
    const auto scheme = change_scheme(catalog, catalog.default_scheme, create.copies, create.storage);
    if (!scheme) return pass_on(scheme);
    if (auto vacant = check_vacant(catalog, create.name); !vacant) return vacant;

    add_vdi(catalog, {.name = create.name, .size = create.size, .scheme = *scheme, .created = create.time},
            LayerId());
    return {};
}

Result<> perform(Catalog& catalog, const SetOwner& change) {
    auto vdi = check_claim(catalog, change.claim);
    if (!vdi) return pass_on(vdi);
    vdi->owner = change.owner;
    vdi->generation = change.claim.generation.next();
    catalog.put(std::move(*vdi));
    return {};
}

Result<> perform(Catalog& catalog, const TakeSnapshot& snapshot) {
    const auto found = check_order(catalog, snapshot.claim);
    if (!found) return pass_on(found);
    const Vdi& vdi = *found;
    if (auto named = check_name("a tag", snapshot.tag); !named) return named;
    if (auto vacant = check_vacant(catalog, vdi.name + '@' + snapshot.tag); !vacant) return vacant;
    if (auto shallow = check_depth(catalog, vdi.layer); !shallow) return shallow;

    catalog.put({.id = VdiId(catalog.next_id),
                 .name = vdi.name,
                 .tag = snapshot.tag,
                 .size = vdi.size,
                 .scheme = vdi.scheme,
                 .layer = vdi.layer,
                 .created = snapshot.time,
                 .identity = snapshot.identity});
    rebase(catalog, vdi, vdi.layer);
    return {};
}

Result<> perform(Catalog& catalog, const TakeSnapshots& group) {
    for (Identity identity = group.identity; const Claim& claim : group.claims) {
        const TakeSnapshot one{.claim = claim, .tag = group.tag, .time = group.time, .identity = identity};
        const VdiId id(catalog.next_id);
        if (auto taken = perform(catalog, one); !taken) return taken;
        if (auto held = group.keeper ? dedicate(catalog, id, group.keeper) : Result<>(); !held) return held;
        identity = Identity(mix(identity.value) | 1U);
    }
    return {};
}

Result<> perform(Catalog& catalog, const Rollback& rollback) {
    auto vdi = check_order(catalog, rollback.claim);
    if (!vdi) return pass_on(vdi);
    if (auto free = check_unguarded(*vdi); !free) return free;
    if (auto free = check_not_a_copy(*vdi); !free) return free;
    const auto snapshot = catalog.find(vdi->name + '@' + rollback.tag);
    if (!snapshot) return pass_on(snapshot);
    vdi->size = (*snapshot)->size;
    rebase(catalog, std::move(*vdi), (*snapshot)->layer);
    return {};
}

Result<> perform(Catalog& catalog, const Clone& clone) {
    const auto found = catalog.find(clone.snapshot);
    if (!found) return pass_on(found);
    const Vdi& snapshot = **found;
    if (!snapshot.is_snapshot()) return fail(Code::invalid, "only a snapshot can be cloned");
    if (auto named = check_name("a VDI's name", clone.name); !named) return named;
    if (auto vacant = check_vacant(catalog, clone.name); !vacant) return vacant;
    const auto scheme = change_scheme(catalog, snapshot.scheme, clone.copies, clone.storage);
    if (!scheme) return pass_on(scheme);
    add_vdi(catalog, {.name = clone.name, .size = snapshot.size, .scheme = *scheme, .created = clone.time},
            snapshot.layer);
    return {};
}

Result<> perform(Catalog& catalog, const Resize& resize) {
    const auto vdi = catalog.find_writable(resize.name);
    if (!vdi) return pass_on(vdi);
    if (auto free = check_not_a_copy(**vdi); !free) return free;
    if (auto sized = check_size(resize.size); !sized) return sized;
    if (resize.size < (*vdi)->size) {
        return fail(Code::failed, "{} has {} bytes and cannot shrink, which would cut off data",
                    quoted_text(resize.name), (*vdi)->size);
    }
    Vdi resized = **vdi;
    resized.size = resize.size;
    catalog.put(std::move(resized));
    return {};
}

Result<> perform(Catalog& catalog, const SetAttribute& change) {
    const auto vdi = catalog.find_writable(change.name);
    if (!vdi) return pass_on(vdi);
    if (auto named = check_text("an attribute's key", change.key); !named) return named;
    const Catalog::AttributeKey key{(*vdi)->id, change.key};
    const bool existed = catalog.attributes.contains(key);
    if (change.value ? existed && change.exclusive : !existed) {
        return fail(existed ? Code::exists : Code::missing, "{} {} attribute {}", quoted_text(change.name),
                    existed ? "already has the" : "has no", quoted_text(change.key));
    }
    if (change.value && change.value->size() > kMaxAttributeBytes)
        return fail(Code::invalid, "an attribute's value has at most {}", format_size(kMaxAttributeBytes));
    catalog.put(key, change.value ? std::make_shared<std::string>(*change.value) : nullptr);
    if (catalog.attribute_bytes <= kMaxAllAttributesBytes) return {};
    return fail(Code::full, "a cluster holds at most {} of attributes", format_size(kMaxAllAttributesBytes));
}

Result<> perform(Catalog& catalog, const Stage& stage) {
    if (!stage.stage || catalog.staged.contains(stage.stage))
        return fail(Code::retry, "another restore has drawn the same number");
    if (auto sized = check_size(stage.size); !sized) return sized;
    if (auto free =
            check_restorable(catalog, stage.name, stage.tag, stage.imports || !stage.snapshot.empty());
        !free)
        return free;
    const VdiId id(catalog.next_id);
    Layer base{.family = id};
    if (stage.vdi || !stage.snapshot.empty()) {
        const auto found = stage.vdi ? catalog.find(stage.vdi) : catalog.find(stage.snapshot);
        if (!found) return pass_on(found);
        if (*found == nullptr) return fail(Code::missing, "the snapshot to rest on has been deleted");
        const Vdi& snapshot = **found;
        // What lay past the new end would come back with the next resize.
        if (!snapshot.is_snapshot() || snapshot.size > stage.size) {
            return fail(Code::failed, "{} is no snapshot of at most {} bytes, so the backup does not fit it",
                        quoted_text(snapshot.full_name()), stage.size);
        }
        if (auto shallow = check_depth(catalog, snapshot.layer); !shallow) return shallow;
        base = catalog.layers.at(snapshot.layer);
        if (stage.branches) base.family = id;
    }
    const auto scheme =
        change_scheme(catalog, base_scheme(catalog, stage.snapshot), stage.copies, stage.storage);
    if (!scheme) return pass_on(scheme);

    Vdi vdi{.id = id, .size = stage.size, .scheme = *scheme, .owner = stage.owner, .stage = stage.stage};
    vdi.layer = add_layer(catalog, base.id, base.family, vdi.scheme);
    catalog.put(std::move(vdi));
    return {};
}

Result<> perform(Catalog& catalog, const Publish& publish) {
    const auto found = check_claim(catalog, publish.claim);
    if (!found) return pass_on(found);
    const Vdi& staged = *found;
    if (!staged.stage) return fail(Code::invalid, "the VDI is not being restored");
    if (auto free = check_restorable(catalog, publish.name, publish.tag, publish.incremental); !free)
        return free;

    const Layer layer = catalog.layers.at(staged.layer);
    touch_layer(catalog, layer.id);

    const Vdi* base = layer.parent ? catalog.find(catalog.layers.at(layer.parent).named) : nullptr;
    const Vdi restored{
        .id = staged.id,
        .name = publish.name,
        .tag = publish.tag,
        .size = staged.size,
        .scheme = staged.scheme,
        .layer = layer.id,
        .created = publish.time,
        .identity = publish.identity,
        .former_vdi = base != nullptr && base->name == publish.name ? base->former_vdi : VdiId()};
    catalog.put(restored);
    if (!catalog.has_name(publish.name)) {
        if (auto adopted = adopt_snapshots(catalog, publish.name, restored.former_vdi, publish.name);
            !adopted)
            return adopted;
        catalog.put({.id = VdiId(catalog.next_id),
                     .name = publish.name,
                     .size = staged.size,
                     .scheme = staged.scheme,
                     .layer = add_layer(catalog, layer.id, layer.family, staged.scheme),
                     .created = publish.time});
    } else if (auto vdi = check_order(catalog, publish.unwritten)) {
        if (catalog.layers.at(vdi->layer).parent != layer.parent || vdi->size > staged.size ||
            !check_unguarded(*vdi) || !check_not_a_copy(*vdi))
            return {};
        vdi->size = staged.size;
        rebase(catalog, std::move(*vdi), layer.id);
    }
    return {};
}

Result<> perform(Catalog& catalog, const Discard& discard) {
    const auto found = catalog.staged.find(discard.stage);
    if (found == catalog.staged.end()) return fail(Code::missing, "the restore has ended");
    catalog.remove(VdiId(found->second));
    return {};
}

}  // namespace sheepfold::catalog
