#include "catalog/catalog.h"

#include "catalog/actions.h"
#include "catalog/layers.h"
#include "sheepfold/base/units.h"

namespace sheepfold::catalog {
namespace {

/// These leave every layer with its name, its readers' number of copies, and at least the children it had.
template <typename Kind>
constexpr bool kMakesNoChore =
    std::is_same_v<Kind, CreateVdi> || std::is_same_v<Kind, SetOwner> || std::is_same_v<Kind, TakeSnapshot> ||
    std::is_same_v<Kind, Clone> || std::is_same_v<Kind, Resize> || std::is_same_v<Kind, SetAttribute>;

}  // namespace

Result<Catalog> Catalog::format(unsigned copies, unsigned min_copies, Level level) {
    Catalog catalog{.level = level};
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

Result<const Vdi*> Catalog::find(const std::string& full_name) const {
    const auto found = names.find(full_name);
    if (found != names.end()) return find(found->second);
    if (full_name.size() > 2 * kMaxNameBytes + 1) {
        return fail(Code::missing, "no VDI has a name over {} bytes", kMaxNameBytes);
    }
    return fail(Code::missing, "there is no {} named {}", full_name.contains('@') ? "snapshot" : "VDI",
                quoted_text(full_name));
}

Result<const Vdi*> Catalog::find_writable(const std::string& name) const {
    auto found = find(name);
    if (found && (*found)->is_snapshot())
        return fail(Code::invalid, "{} is a snapshot, which never changes", quoted_text(name));
    return found;
}

std::vector<const Vdi*> Catalog::snapshots_of(const std::string& name) const {
    const std::string prefix = name + '@';
    std::vector<const Vdi*> snapshots;
    for (auto entry = names.lower_bound(prefix); entry != names.end() && entry->first.starts_with(prefix);
         ++entry) {
        snapshots.push_back(find(entry->second));
    }
    return snapshots;
}

std::vector<Layer> Catalog::chain(LayerId top) const {
    std::vector<Layer> found;
    for (LayerId id = top; id; id = found.back().parent) found.push_back(layers.at(id));
    return found;
}

bool Catalog::is_written_to(LayerId layer) const {
    for (const auto& [id, vdi] : vdis) {
        if (vdi.layer == layer) return !vdi.is_snapshot() && layers.at(layer).work == Layer::Work::none;
    }
    return false;
}

std::uint32_t Catalog::lost_in_gap(const ObjectId& object, Version version) const {
    std::uint64_t end = 0;
    for (const auto& gap : gaps) {
        if (version.epoch >= gap->epoch || !gap->covers(object.shard)) continue;
        if (const auto layer = gap->layers.find(object.layer); layer != gap->layers.end())
            end = std::max(end, layer->second);
    }
    const std::uint64_t start = std::uint64_t{object.index} * kBlocksPerObject;
    return static_cast<std::uint32_t>(std::clamp(end, start, start + kBlocksPerObject) - start);
}

std::optional<Epoch> Catalog::first_use_of(std::uint8_t copies) const {
    // Ids grow with time, so the first is the oldest.
    for (const auto& [id, layer] : layers) {
        if (layer.copies == copies) return layer.born;
    }
    return std::nullopt;
}

unsigned Catalog::min_copies_for(unsigned copies) const {
    if (const auto known = redundancies.find(static_cast<std::uint8_t>(copies)); known != redundancies.end())
        return known->second.min_copies;
    if (level < kLevel2) return default_min_copies(copies);
    // More copies than the cluster's default never make a write less safe.
    const unsigned usual = copies > default_copies ? redundancies.at(default_copies).min_copies : 1;
    return std::max(default_min_copies(copies), usual);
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
    if (level < kLevel2 &&
        (std::holds_alternative<NoteGap>(change.action) || std::holds_alternative<CancelWork>(change.action)))
        return needs_level(kLevel2);
    auto done = std::visit([this](const auto& action) { return perform(*this, action); }, change.action);
    if (!done) return done;
    may_have_chores |=
        std::visit([]<typename Kind>(const Kind&) { return !kMakesNoChore<Kind>; }, change.action);
    may_have_chores = !find_chores(*this).empty();
    last_requests[change.origin] = change.number;
    ++position.sequence;
    return {};
}

void Catalog::insert(Vdi vdi) {
    const VdiId id = vdi.id;
    if (vdi.stage) {
        staged[vdi.stage] = id;
    } else {
        names.put(vdi.full_name(), id);
    }
    vdis.put(id, std::move(vdi));
}

void Catalog::remove(VdiId id) {
    staged.erase(vdis.at(id).stage);
    names.erase(vdis.at(id).full_name());
    vdis.erase(id);
}

}  // namespace sheepfold::catalog
