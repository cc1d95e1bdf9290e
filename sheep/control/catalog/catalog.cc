#include "control/catalog/catalog.h"

#include "control/catalog/actions.h"
#include "control/catalog/rows.h"
#include "sheepfold/base/units.h"

namespace sheepfold::catalog {
namespace {

/// Of @ID.
VdiId id_in(std::string_view name) {
    if (!name.starts_with('@')) return {};
    return VdiId(parse_number(name.substr(1), 1, UINT64_MAX).value_or(0));
}

void add_to_log(Catalog& catalog, const LogEntry& entry) {
    catalog.log.put(++catalog.last_log_entry, std::make_shared<LogEntry>(entry));
    if (catalog.log.size() > kMaxLogEntries) catalog.log.erase(catalog.last_log_entry - kMaxLogEntries);
}

/// Takes it out of the indexes. While a catalog is being fetched, another may have taken its place there.
void unlist(Catalog& catalog, const Vdi& vdi) {
    const std::string key = Catalog::name_key(vdi.full_name());
    if (const VdiId* id = catalog.names.find(key); id != nullptr && *id == vdi.id) catalog.names.erase(key);
    catalog.staged.erase(vdi.stage);
    catalog.trash.erase({key, vdi.id});
    catalog.trash_by_time.erase({vdi.controls().trashed, vdi.id});
    catalog.mirrored.erase(vdi.id);
    catalog.layers.unname(vdi.layer, vdi.id);
    --catalog.vdis_by_pool.at(vdi.scheme.pool.value);
}

}  // namespace

bool needs_level_2(const Action& action) {
    const auto names_by_id = [](const auto& kind) {
        if constexpr (requires { kind.name; } && !std::is_same_v<decltype(kind), const CreateVdi&>)
            return static_cast<bool>(id_in(kind.name.substr(0, kind.name.find('@', 1))));
        return false;
    };
    const auto has_wish = [](const auto& kind) {
        if constexpr (requires { kind.storage; }) return !kind.storage.empty();
        return false;
    };
    if (std::visit(has_wish, action)) return true;
    if (const auto* remove = std::get_if<DeleteVdi>(&action))
        return remove->trash || remove->purge || names_by_id(*remove);
    if (const auto* clone = std::get_if<Clone>(&action))
        return clone->copies != 0 || id_in(clone->snapshot.substr(0, clone->snapshot.find('@', 1)));
    if (const auto* stage = std::get_if<Stage>(&action); stage != nullptr && stage->imports) return true;
    if (std::visit(names_by_id, action)) return true;
    return action.index() > Action(RaiseLevel()).index();
}

const Controls& Vdi::controls() const {
    static const Controls none;
    return own_controls ? *own_controls : none;
}

void Vdi::set_controls(Controls changed) {
    own_controls = changed == Controls() ? nullptr : std::make_shared<Controls>(std::move(changed));
}

void Vdi::set_safekeeping(Safekeeping changed) {
    Controls all = controls();
    all.safekeeping = std::move(changed);
    set_controls(std::move(all));
}

std::string Catalog::name_key(std::string full_name) {
    for (char& letter : full_name) {
        if (letter == '@' || letter == '\0') letter = letter == '@' ? '\0' : '@';
    }
    return full_name;
}

Result<Catalog> Catalog::format(unsigned copies, unsigned min_copies, Level level,
                                const StorageWish& storage) {
    if (level < kLevel2 && !storage.empty())
        return fail(Code::failed, "a code needs the new version on every node");
    Catalog catalog{.level = level};
    const Erase erase{.copies = copies, .min_copies = min_copies, .storage = storage};
    if (auto made = perform(catalog, erase); !made) return pass_on(made);
    catalog.position.epoch = Epoch(1);
    return catalog;
}

const Vdi* Catalog::find(VdiId id) const {
    return vdis.find(id);
}

Result<const Vdi*> Catalog::find(const std::string& full_name) const {
    if (const VdiId* id = names.find(name_key(full_name))) return find(*id);
    if (full_name.size() > 2 * kMaxNameBytes + 1) {
        return fail(Code::missing, "no VDI has a name over {} bytes", kMaxNameBytes);
    }
    if (const std::size_t tag = full_name.find('@', 1);
        const VdiId id = id_in(std::string_view(full_name).substr(0, tag))) {
        const Vdi* vdi = find(id);
        if (vdi != nullptr && vdi->is_trashed()) return fail(Code::missing, "@{} is in the trash", id.value);
        if (vdi == nullptr || vdi->stage)
            return fail(Code::missing, "there is no VDI with the id {}", id.value);
        if (tag == std::string::npos) return vdi;
        auto snapshot = find(vdi->full_name() + full_name.substr(tag));
        if (!snapshot || !(*snapshot)->former_vdi) return snapshot;
    }
    return fail(Code::missing, "there is no {} named {}{}", full_name.contains('@') ? "snapshot" : "VDI",
                quoted_text(full_name), find_trashed(full_name).empty() ? "" : ", other than in the trash");
}

Result<> Catalog::check_visible(const std::string& client, const std::string& full_name) const {
    if (client.empty()) return {};
    const std::size_t tag = std::min(full_name.find('@', 1), full_name.size());
    const Vdi* by_id = find(id_in(std::string_view(full_name).substr(0, tag)));
    const auto* rights = clients.find(client);
    if (rights != nullptr && full_name.size() <= 2 * kMaxNameBytes + 1 &&
        (*rights)->sees(by_id == nullptr ? full_name : by_id->full_name() + full_name.substr(tag)))
        return {};
    return fail(Code::denied, "the rights of the client {} do not cover {}", quoted_text(client),
                quoted_text(full_name.substr(0, 2 * kMaxNameBytes + 1)));
}

Result<const Vdi*> Catalog::find_for(const std::string& client, const std::string& full_name) const {
    if (auto visible = check_visible(client, full_name); !visible) return pass_on(visible);
    return find(full_name);
}

Result<const Vdi*> Catalog::find_writable(const std::string& name) const {
    auto found = find(name);
    if (found && (*found)->is_snapshot())
        return fail(Code::invalid, "{} is a snapshot, which never changes", quoted_text(name));
    return found;
}

std::vector<const Vdi*> Catalog::snapshots_of(const std::string& name) const {
    const std::string prefix = name_key(name + '@');
    std::vector<const Vdi*> snapshots;
    for (auto entry = names.lower_bound(prefix); entry != names.end() && entry->first.starts_with(prefix);
         ++entry) {
        snapshots.push_back(find(entry->second));
    }
    return snapshots;
}

std::vector<const Vdi*> Catalog::own_snapshots(const Vdi& vdi) const {
    std::vector<const Vdi*> snapshots = snapshots_of(vdi.name);
    std::erase_if(snapshots, [&vdi](const Vdi* snapshot) { return snapshot->former_vdi != vdi.lineage(); });
    return snapshots;
}

std::vector<const Vdi*> Catalog::find_trashed(const std::string& full_name) const {
    std::vector<const Vdi*> found;
    if (const Vdi* vdi = find(id_in(full_name)); vdi != nullptr && vdi->is_trashed()) found.push_back(vdi);
    const std::string key = name_key(full_name);
    for (auto entry = trash.lower_bound({key, VdiId()}); entry != trash.end() && entry->first.first == key;
         ++entry)
        found.push_back(find(entry->first.second));
    std::ranges::sort(found, std::greater(),
                      [](const Vdi* vdi) { return std::pair(vdi->controls().trashed, vdi->id); });
    return found;
}

std::vector<Layer> Catalog::chain(LayerId top) const {
    std::vector<Layer> found;
    for (LayerId id = top; id; id = found.back().parent) found.push_back(layers.at(id));
    return found;
}

VdiId Catalog::writer_of(LayerId layer) const {
    const LayerTree::Node* node = layers.nodes().find(layer);
    return node == nullptr || !node->named || vdis.at(node->named).is_snapshot() ? VdiId() : node->named;
}

bool Catalog::is_written_to(LayerId layer) const {
    return writer_of(layer) && layers.at(layer).work == Layer::Work::none;
}

std::uint32_t Catalog::lost_in_gap(const ObjectId& object, Version version) const {
    // A fragment that is gone is missed by the block that refers to it.
    if (gaps.empty() || code_of(object.shard.pool)) return 0;
    std::uint64_t end = 0;
    for (const auto& gap : gaps) {
        if (version.epoch >= gap->epoch || !gap->covers(object.shard)) continue;
        if (const auto layer = gap->layers.find(object.layer); layer != gap->layers.end())
            end = std::max(end, layer->second);
    }
    const std::uint64_t start = std::uint64_t{object.index} * kBlocksPerObject;
    return static_cast<std::uint32_t>(std::clamp(end, start, start + kBlocksPerObject) - start);
}

std::optional<Epoch> Catalog::first_use_of(PoolId pool) const {
    const LayerId oldest = layers.oldest_in(pool);
    return oldest ? std::optional(layers.at(oldest).born) : std::nullopt;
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
    if (level < kLevel2 && needs_level_2(change.action)) return needs_level(kLevel2);
    Catalog next = *this;
    auto done = std::visit([&next](const auto& action) { return perform(next, action); }, change.action);
    if (!done) return done;
    next.layers.settle();
    prune_gaps(next);
    if (change.log_entry && next.level >= kLevel2) add_to_log(next, *change.log_entry);
    next.rows_hash = hash_rows(next, *this);
    next.last_requests[change.origin] = change.number;
    ++next.position.sequence;
    *this = std::move(next);
    return {};
}

void Catalog::put(Vdi vdi) {
    const Vdi* old = find(vdi.id);
    // Most changes are of the owner, and leave the indexes alone.
    if (old != nullptr && std::tie(old->name, old->tag, old->stage, old->controls().trashed) !=
                              std::tie(vdi.name, vdi.tag, vdi.stage, vdi.controls().trashed)) {
        unlist(*this, *old);
    } else if (old != nullptr) {
        if (old->layer != vdi.layer) layers.unname(old->layer, vdi.id);
        --vdis_by_pool.at(old->scheme.pool.value);
    }
    if (vdi.stage) {
        staged[vdi.stage] = vdi.id;
    } else if (vdi.is_trashed()) {
        trash.put({name_key(vdi.full_name()), vdi.id});
        trash_by_time.put({vdi.controls().trashed, vdi.id});
    } else if (const std::string key = name_key(vdi.full_name());
               old == nullptr || !names.contains(key) || names.at(key) != vdi.id) {
        names.put(key, vdi.id);
    }
    if (vdi.safekeeping().is_mirrored()) {
        mirrored.put(vdi.id);
    } else {
        mirrored.erase(vdi.id);
    }
    layers.name(vdi.layer, vdi.id, vdi.scheme);
    ++vdis_by_pool.at(vdi.scheme.pool.value);
    const VdiId id = vdi.id;
    vdis.put(id, std::move(vdi));
}

void Catalog::remove(VdiId id) {
    if (const Vdi* vdi = find(id)) unlist(*this, *vdi);
    vdis.erase(id);
}

void Catalog::put(const AttributeKey& key, AttributeValue value) {
    if (const AttributeValue* old = attributes.find(key))
        attribute_bytes -= key.second.size() + (*old)->size();
    if (!value) return attributes.erase(key);
    attribute_bytes += key.second.size() + value->size();
    attributes.put(key, std::move(value));
}

}  // namespace sheepfold::catalog
