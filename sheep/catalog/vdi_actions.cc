#include <google/protobuf/stubs/common.h>

#include "catalog/actions.h"
#include "catalog/vetting.h"
#include "sheepfold/base/units.h"

namespace sheepfold::catalog {
namespace {

bool has_control_character(std::string_view name) {
    for (std::size_t i = 0; i < name.size(); ++i) {
        const auto byte = static_cast<unsigned char>(name[i]);
        const bool c1 = i > 0 && name[i - 1] == '\xc2' && byte < 0xa0;
        if (byte < 0x20 || byte == 0x7f || c1) return true;
    }
    return false;
}

Result<> check_text(std::string_view what, const std::string& text) {
    if (text.empty() || text.size() > kMaxNameBytes) {
        return fail(Code::invalid, "{} must have 1 to {} bytes; this one has {}", what, kMaxNameBytes,
                    text.size());
    }
    if (!google::protobuf::internal::IsStructurallyValidUTF8(text) || has_control_character(text)) {
        return fail(Code::invalid, "{} must be UTF-8 text without control characters", what);
    }
    return {};
}

Result<> check_name(std::string_view what, const std::string& name) {
    if (name.contains('@')) return fail(Code::invalid, "{} cannot contain '@', which marks a snapshot", what);
    return check_text(what, name);
}

Result<> check_size(std::uint64_t size) {
    if (size >= 1 && size <= kMaxVdiBytes) return {};
    return fail(Code::invalid, "a VDI's size must be from 1 B to {}", format_size(kMaxVdiBytes));
}

Result<> check_vacant(const Catalog& catalog, const std::string& full_name) {
    if (catalog.names.contains(full_name)) {
        return fail(Code::exists, "a {} named {} already exists",
                    full_name.contains('@') ? "snapshot" : "VDI", quoted_text(full_name));
    }
    if (catalog.vdis.size() < kMaxVdis) return {};
    return fail(Code::full, "a cluster holds at most {} VDIs and snapshots", kMaxVdis);
}

Result<> check_depth(const Catalog& catalog, LayerId layer) {
    if (catalog.chain(layer).size() <= kMaxSnapshots) return {};
    return fail(Code::full, "a VDI rests on at most {} snapshots; delete some, or flatten it", kMaxSnapshots);
}

/// A full restore makes a VDI too, and never joins one that exists.
Result<> check_restorable(const Catalog& catalog, const std::string& name, const std::string& tag,
                          bool incremental) {
    if (auto named = check_name("a VDI's name", name); !named) return named;
    if (auto named = check_name("a tag", tag); !named) return named;
    if (auto vacant = check_vacant(catalog, name); !vacant && !(incremental && catalog.names.contains(name)))
        return vacant;
    return check_vacant(catalog, name + '@' + tag);
}

Result<Vdi*> edit_writable(Catalog& catalog, const std::string& name) {
    const auto found = catalog.find_writable(name);
    if (!found) return pass_on(found);
    return &catalog.vdis.edit((*found)->id);
}

/// It starts a family, so that the clones of one image do not all burden the same nodes.
void add_vdi(Catalog& catalog, Vdi vdi, LayerId parent) {
    vdi.id = VdiId(catalog.next_id);
    vdi.layer = add_layer(catalog, parent, vdi.id, vdi.copies);
    catalog.insert(std::move(vdi));
}

std::uint64_t bytes_of(const std::shared_ptr<const Attributes>& attributes) {
    std::uint64_t bytes = 0;
    if (!attributes) return bytes;
    for (const auto& [key, value] : *attributes) bytes += key.size() + value.size();
    return bytes;
}

}  // namespace

Result<Vdi*> check_claim(Catalog& catalog, const Claim& claim) {
    const auto found = catalog.vdis.find(claim.vdi);
    if (found == catalog.vdis.end() || found->second.is_snapshot())
        return fail(Code::missing, "the VDI has been deleted");
    if (found->second.tenure != claim.tenure) return fail(Code::retry, "the VDI has changed hands meanwhile");
    if (claim.epoch != catalog.position.epoch) return fail(Code::retry, "the epoch has ended meanwhile");
    return &catalog.vdis.edit(claim.vdi);
}

Result<> perform(Catalog& catalog, const CreateVdi& create) {
    if (auto named = check_name("a VDI's name", create.name); !named) return named;
    if (auto sized = check_size(create.size); !sized) return sized;
    const unsigned copies = create.copies == 0 ? catalog.default_copies : create.copies;
    if (auto checked = check_copies(copies, 1); !checked) return checked;
    if (auto vacant = check_vacant(catalog, create.name); !vacant) return vacant;

    add_redundancy(catalog, copies);
    add_vdi(catalog,
            {.name = create.name,
             .size = create.size,
             .copies = static_cast<std::uint8_t>(copies),
             .created = create.time},
            LayerId());
    return {};
}

Result<> perform(Catalog& catalog, const DeleteVdi& remove) {
    const auto vdi = catalog.find(remove.name);
    if (!vdi) return pass_on(vdi);
    catalog.remove((*vdi)->id);
    prune_layers(catalog);
    return {};
}

Result<> perform(Catalog& catalog, const SetOwner& change) {
    const auto vdi = check_claim(catalog, change.claim);
    if (!vdi) return pass_on(vdi);
    (*vdi)->owner = change.owner;
    (*vdi)->tenure = change.claim.tenure.next();
    return {};
}

Result<> perform(Catalog& catalog, const TakeSnapshot& snapshot) {
    const auto found = check_claim(catalog, snapshot.claim);
    if (!found) return pass_on(found);
    Vdi& vdi = **found;
    if (auto named = check_name("a tag", snapshot.tag); !named) return named;
    if (auto vacant = check_vacant(catalog, vdi.name + '@' + snapshot.tag); !vacant) return vacant;
    if (auto shallow = check_depth(catalog, vdi.layer); !shallow) return shallow;

    catalog.insert({.id = VdiId(catalog.next_id),
                    .name = vdi.name,
                    .tag = snapshot.tag,
                    .size = vdi.size,
                    .copies = vdi.copies,
                    .layer = vdi.layer,
                    .created = snapshot.time,
                    .identity = snapshot.identity});
    push_layer(catalog, vdi);
    return {};
}

Result<> perform(Catalog& catalog, const Rollback& rollback) {
    const auto found = check_claim(catalog, rollback.claim);
    if (!found) return pass_on(found);
    Vdi& vdi = **found;
    const auto snapshot = catalog.find(vdi.name + '@' + rollback.tag);
    if (!snapshot) return pass_on(snapshot);

    const LayerId base = (*snapshot)->layer;
    vdi.size = (*snapshot)->size;
    vdi.layer = add_layer(catalog, base, catalog.layers.at(base).family, vdi.copies);
    vdi.tenure = vdi.tenure.next();
    prune_layers(catalog);
    return {};
}

Result<> perform(Catalog& catalog, const Clone& clone) {
    const auto found = catalog.find(clone.snapshot);
    if (!found) return pass_on(found);
    const Vdi& snapshot = **found;
    if (!snapshot.is_snapshot()) return fail(Code::invalid, "only a snapshot can be cloned");
    if (auto named = check_name("a VDI's name", clone.name); !named) return named;
    if (auto vacant = check_vacant(catalog, clone.name); !vacant) return vacant;
    add_vdi(catalog,
            {.name = clone.name, .size = snapshot.size, .copies = snapshot.copies, .created = clone.time},
            snapshot.layer);
    return {};
}

Result<> perform(Catalog& catalog, const Resize& resize) {
    const auto vdi = edit_writable(catalog, resize.name);
    if (!vdi) return pass_on(vdi);
    if (auto sized = check_size(resize.size); !sized) return sized;
    if (resize.size < (*vdi)->size) {
        return fail(Code::failed, "{} has {} bytes and cannot shrink, which would cut off data",
                    quoted_text(resize.name), (*vdi)->size);
    }
    (*vdi)->size = resize.size;
    return {};
}

Result<> perform(Catalog& catalog, const SetAttribute& change) {
    const auto found = edit_writable(catalog, change.name);
    if (!found) return pass_on(found);
    Vdi& vdi = **found;
    if (auto named = check_text("an attribute's key", change.key); !named) return named;
    auto attributes =
        vdi.attributes ? std::make_shared<Attributes>(*vdi.attributes) : std::make_shared<Attributes>();
    const bool existed = attributes->erase(change.key) > 0;
    if (change.value ? existed && change.exclusive : !existed) {
        return fail(existed ? Code::exists : Code::missing, "{} {} attribute {}", quoted_text(vdi.name),
                    existed ? "already has the" : "has no", quoted_text(change.key));
    }
    if (change.value) {
        if (change.value->size() > kMaxAttributeBytes) {
            return fail(Code::invalid, "an attribute's value has at most {}",
                        format_size(kMaxAttributeBytes));
        }
        attributes->emplace(change.key, *change.value);
        std::uint64_t total = bytes_of(attributes);
        for (const auto& [id, other] : catalog.vdis) total += id == vdi.id ? 0 : bytes_of(other.attributes);
        if (total > kMaxAllAttributesBytes) {
            return fail(Code::full, "a cluster holds at most {} of attributes",
                        format_size(kMaxAllAttributesBytes));
        }
    }
    vdi.attributes = std::move(attributes);
    return {};
}

Result<> perform(Catalog& catalog, const Stage& stage) {
    if (!stage.stage || catalog.staged.contains(stage.stage))
        return fail(Code::retry, "another restore has drawn the same number");
    if (auto sized = check_size(stage.size); !sized) return sized;
    if (auto free = check_restorable(catalog, stage.name, stage.tag, !stage.snapshot.empty()); !free)
        return free;
    const VdiId id(catalog.next_id);
    Layer base{.family = id};
    if (!stage.snapshot.empty()) {
        const auto found = catalog.find(stage.snapshot);
        if (!found) return pass_on(found);
        const Vdi& snapshot = **found;
        // What lay past the new end would come back with the next resize.
        if (!snapshot.is_snapshot() || snapshot.size > stage.size) {
            return fail(Code::failed, "{} is no snapshot of at most {} bytes, so the backup does not fit it",
                        quoted_text(stage.snapshot), stage.size);
        }
        if (auto shallow = check_depth(catalog, snapshot.layer); !shallow) return shallow;
        base = catalog.layers.at(snapshot.layer);
    }
    const unsigned copies = copies_of(catalog, stage);
    if (auto checked = check_copies(copies, 1); !checked) return checked;

    add_redundancy(catalog, copies);
    Vdi vdi{.id = id,
            .size = stage.size,
            .copies = static_cast<std::uint8_t>(copies),
            .owner = stage.owner,
            .stage = stage.stage};
    vdi.layer = add_layer(catalog, base.id, base.family, vdi.copies);
    catalog.insert(std::move(vdi));
    return {};
}

Result<> perform(Catalog& catalog, const Publish& publish) {
    const auto found = check_claim(catalog, publish.claim);
    if (!found) return pass_on(found);
    const Vdi staged = **found;
    if (!staged.stage) return fail(Code::invalid, "the VDI is not being restored");
    if (auto free = check_restorable(catalog, publish.name, publish.tag, publish.incremental); !free)
        return free;

    const Layer layer = catalog.layers.at(staged.layer);
    touch_layer(catalog, layer.id);
    catalog.remove(staged.id);
    const Vdi restored{.id = staged.id,
                       .name = publish.name,
                       .tag = publish.tag,
                       .size = staged.size,
                       .copies = staged.copies,
                       .layer = layer.id,
                       .created = publish.time,
                       .identity = publish.identity};
    catalog.insert(restored);
    if (!catalog.names.contains(publish.name)) {
        catalog.insert({.id = VdiId(catalog.next_id),
                        .name = publish.name,
                        .size = staged.size,
                        .copies = staged.copies,
                        .layer = add_layer(catalog, layer.id, layer.family, staged.copies),
                        .created = publish.time});
    } else if (const auto unwritten = check_claim(catalog, publish.unwritten)) {
        Vdi& vdi = **unwritten;
        const Layer& top = catalog.layers.at(vdi.layer);
        if (top.parent != layer.parent || vdi.size > staged.size) return {};
        vdi.size = staged.size;
        vdi.layer = add_layer(catalog, layer.id, layer.family, vdi.copies);
        vdi.tenure = vdi.tenure.next();
        prune_layers(catalog);
    }
    return {};
}

Result<> perform(Catalog& catalog, const Discard& discard) {
    const auto found = catalog.staged.find(discard.stage);
    if (found == catalog.staged.end()) return fail(Code::missing, "the restore has ended");
    catalog.remove(found->second);
    prune_layers(catalog);
    return {};
}

}  // namespace sheepfold::catalog
