#include "catalog/catalog.h"

#include <google/protobuf/stubs/common.h>

#include "sheepfold/base/limits.h"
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

Result<> check_name(const std::string& name) {
    if (name.empty() || name.size() > kMaxNameBytes) {
        return fail(Code::invalid, "a VDI's name must have 1 to {} bytes; this one has {}", kMaxNameBytes,
                    name.size());
    }
    if (!google::protobuf::internal::IsStructurallyValidUTF8(name) || has_control_character(name)) {
        return fail(Code::invalid, "a VDI's name must be UTF-8 text without control characters");
    }
    if (name.contains('@'))
        return fail(Code::invalid, "a VDI's name cannot contain '@', which marks a snapshot");
    return {};
}

Result<> check_copies(unsigned copies, unsigned min_copies) {
    if (copies < 1 || copies > kMaxCopies)
        return fail(Code::invalid, "copies must be from 1 to {}", kMaxCopies);
    if (min_copies < 1 || min_copies > copies) {
        return fail(Code::invalid, "min-copies must be from 1 to {}, the number of copies", copies);
    }
    return {};
}

void add_redundancy(Catalog& catalog, unsigned copies, unsigned min_copies, Epoch since) {
    const Redundancy redundancy{.copies = static_cast<std::uint8_t>(copies),
                                .min_copies = static_cast<std::uint8_t>(min_copies),
                                .since = since};
    catalog.redundancies.try_emplace(redundancy.copies, redundancy);
}

Result<> perform(Catalog& catalog, const CreateVdi& create) {
    if (auto named = check_name(create.name); !named) return named;
    if (create.size < 1 || create.size > kMaxVdiBytes) {
        return fail(Code::invalid, "a VDI's size must be from 1 B to {}", format_size(kMaxVdiBytes));
    }
    const unsigned copies = create.copies == 0 ? catalog.default_copies : create.copies;
    if (auto checked = check_copies(copies, 1); !checked) return checked;
    if (catalog.names.contains(create.name)) {
        return fail(Code::exists, "a VDI named {} already exists", quoted_text(create.name));
    }
    if (catalog.vdis.size() >= kMaxVdis) return fail(Code::full, "a cluster holds at most {} VDIs", kMaxVdis);

    add_redundancy(catalog, copies, default_min_copies(copies), catalog.position.epoch);
    catalog.insert({.id = VdiId(catalog.next_id),
                    .name = create.name,
                    .size = create.size,
                    .copies = static_cast<std::uint8_t>(copies),
                    .layer = LayerId(catalog.next_id),
                    .created = create.time});
    ++catalog.next_id;
    return {};
}

Result<> perform(Catalog& catalog, const DeleteVdi& remove) {
    const auto vdi = catalog.find(remove.name);
    if (!vdi) return pass_on(vdi);
    const VdiId id = (*vdi)->id;
    catalog.layers.erase((*vdi)->layer);
    catalog.names.erase(remove.name);
    catalog.vdis.erase(id);
    return {};
}

Result<> perform(Catalog& catalog, const SetOwner& change) {
    const auto found = catalog.vdis.find(change.vdi);
    if (found == catalog.vdis.end()) return fail(Code::missing, "the VDI has been deleted");
    if (found->second.tenure != change.from) return fail(Code::retry, "the VDI has changed hands meanwhile");
    found->second.owner = change.owner;
    found->second.tenure = change.from.next();
    return {};
}

Result<> perform(Catalog& catalog, const Set& set) {
    const Setting* setting = find_setting(set.key);
    if (setting == nullptr) return fail(Code::invalid, "there is no setting {}", quoted_text(set.key));
    if (set.value > setting->max)
        return fail(Code::invalid, "{} must be from 0 to {}", set.key, setting->max);
    catalog.settings[set.key] = set.value;
    return {};
}

Result<> perform(Catalog& catalog, const DeclareLost& declare) {
    catalog.lost.insert(declare.node);
    catalog.last_requests.erase(declare.node);
    return {};
}

Result<> perform(Catalog& catalog, const Erase& erase) {
    if (auto checked = check_copies(erase.copies, erase.min_copies); !checked) return checked;
    catalog.vdis.clear();
    catalog.names.clear();
    catalog.layers.clear();
    catalog.settings.clear();
    catalog.redundancies.clear();
    catalog.default_copies = static_cast<std::uint8_t>(erase.copies);
    // A shard's holders must not change within an epoch, so the new class begins with the next.
    add_redundancy(catalog, erase.copies, erase.min_copies, catalog.position.epoch.next());
    return {};
}

}  // namespace

Result<Catalog> Catalog::format(unsigned copies, unsigned min_copies) {
    Catalog catalog;
    if (auto made = perform(catalog, Erase{.copies = copies, .min_copies = min_copies}); !made) {
        return pass_on(made);
    }
    catalog.position.epoch = Epoch(1);
    return catalog;
}

const Vdi* Catalog::find(VdiId id) const {
    const auto found = vdis.find(id);
    return found == vdis.end() ? nullptr : &found->second;
}

Result<const Vdi*> Catalog::find(const std::string& name) const {
    const auto found = names.find(name);
    if (found != names.end()) return find(found->second);
    if (name.size() > kMaxNameBytes)
        return fail(Code::missing, "no VDI has a name over {} bytes", kMaxNameBytes);
    return fail(Code::missing, "there is no VDI named {}", quoted_text(name));
}

std::uint64_t Catalog::get(const Setting& setting) const {
    const auto found = settings.find(setting.key);
    return found == settings.end() ? setting.initial : found->second;
}

bool Catalog::has_applied(NodeId origin, RequestNumber number) const {
    const auto found = last_requests.find(origin);
    return found != last_requests.end() && found->second >= number;
}

Result<> Catalog::apply(const Change& change) {
    auto done = std::visit([this](const auto& action) { return perform(*this, action); }, change.action);
    if (!done) return done;
    last_requests[change.origin] = change.number;
    ++position.sequence;
    return {};
}

void Catalog::insert(Vdi vdi) {
    names[vdi.name] = vdi.id;
    layers.insert(vdi.layer);
    const VdiId id = vdi.id;
    vdis[id] = std::move(vdi);
}

}  // namespace sheepfold::catalog
