#include <google/protobuf/stubs/common.h>

#include "catalog/actions.h"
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

Result<Vdi*> find_writable(Catalog& catalog, const std::string& name) {
    const auto found = catalog.find(name);
    if (!found) return pass_on(found);
    if ((*found)->is_snapshot())
        return fail(Code::invalid, "{} is a snapshot, which never changes", quoted_text(name));
    return &catalog.vdis.at((*found)->id);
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
    return &found->second;
}

Result<> perform(Catalog& catalog, const CreateVdi& create) {
    if (auto named = check_name("a VDI's name", create.name); !named) return named;
    if (auto sized = check_size(create.size); !sized) return sized;
    const unsigned copies = create.copies == 0 ? catalog.default_copies : create.copies;
    if (auto checked = check_copies(copies, 1); !checked) return checked;
    if (auto vacant = check_vacant(catalog, create.name); !vacant) return vacant;

    add_redundancy(catalog, copies, default_min_copies(copies), catalog.position.epoch);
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
    const VdiId id = (*vdi)->id;
    catalog.names.erase(remove.name);
    catalog.vdis.erase(id);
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
                    .created = snapshot.time});
    vdi.layer = add_layer(catalog, vdi.layer, catalog.layers.at(vdi.layer).family, vdi.copies);
    vdi.tenure = vdi.tenure.next();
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
    const auto vdi = find_writable(catalog, resize.name);
    if (!vdi) return pass_on(vdi);
    if (auto sized = check_size(resize.size); !sized) return sized;
    if (resize.size < (*vdi)->size) {
        return fail(Code::failed, "{} has {} bytes and cannot shrink, which would cut off data",
                    quoted_text(resize.name), (*vdi)->size);
    }
    (*vdi)->size = resize.size;
    return {};
}

Result<> perform(Catalog& catalog, const AlterCopies& alter) {
    const auto vdi = find_writable(catalog, alter.name);
    if (!vdi) return pass_on(vdi);
    if (auto checked = check_copies(alter.copies, 1); !checked) return checked;
    add_redundancy(catalog, alter.copies, default_min_copies(alter.copies), catalog.position.epoch);
    (*vdi)->copies = static_cast<std::uint8_t>(alter.copies);
    for (const Vdi* snapshot : catalog.snapshots_of(alter.name))
        catalog.vdis.at(snapshot->id).copies = (*vdi)->copies;
    return {};
}

Result<> perform(Catalog& catalog, const SetAttribute& change) {
    const auto found = find_writable(catalog, change.name);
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

}  // namespace sheepfold::catalog
