#include <ranges>

#include "api/requests.h"
#include "api/status.h"
#include "coding/generation.h"
#include "control/catalog/layers.h"
#include "sheepfold/base/units.h"

namespace sheepfold::api {
namespace {

constexpr std::size_t kPageVdis = 2048;
/// For the later pages of one listing.
constexpr Duration kUsageLifetime = 60s;

using Page = std::vector<const catalog::Vdi*>;

/// All that go by one name are on one page.
Result<Page> select(const catalog::Catalog& catalog, const pb::VdiQuery& query, const std::string& after) {
    Page vdis;
    if (query.has_name()) {
        const auto vdi = catalog.find(query.name());
        vdis =
            vdi && !(*vdi)->is_snapshot() ? catalog.own_snapshots(**vdi) : catalog.snapshots_of(query.name());
        if (!vdi && vdis.empty()) return pass_on(vdi);
        if (vdi) vdis.push_back(*vdi);
    } else {
        // No name has a control character, so this comes after its snapshots and before any longer name.
        for (auto entry = catalog.names.lower_bound(after + '\1'); entry != catalog.names.end(); ++entry) {
            const catalog::Vdi* vdi = catalog.find(entry->second);
            if (vdis.size() >= kPageVdis && vdi->name != vdis.back()->name) break;
            vdis.push_back(vdi);
        }
    }
    std::ranges::sort(vdis, {}, [](const catalog::Vdi* vdi) {
        return std::tuple(std::string_view(vdi->name), vdi->is_snapshot(), vdi->id);
    });
    return vdis;
}

bool inherits(catalog::Catalog catalog, const catalog::Vdi& vdi) {
    const std::size_t layers = catalog.layers.size();
    return catalog.apply({.action = catalog::Flatten{.name = vdi.full_name()}}) &&
           catalog.layers.size() > layers;
}

/// The part that one holder's blocks have in a single copy of the data.
std::uint64_t share_in_one_copy(replica::ReplicaEpoch& serving, ShardId shard, LayerId layer,
                                std::uint64_t blocks) {
    const ErasureCode code = serving.catalog().code_of(shard.pool);
    if (!code) return serving.map.holders(shard)->nodes.front()->id == serving.self() ? blocks : 0;
    for (const auto& [fragment, state] : serving.store->table().objects_of(shard, layer)) {
        // Its header.
        if (state.version && !coding::is_vacancy(state.version)) blocks -= std::min<std::uint64_t>(blocks, 1);
    }
    // All fragments have one size, so any DATA holders of the group will do.
    unsigned earlier = 0;
    for (ShardId other = shard; other.bucket % code.fragments() != 0;) {
        --other.bucket;
        earlier += serving.map.holders(other)->nodes.empty() ? 0 : 1;
    }
    return earlier < code.data ? blocks : 0;
}

Task<Result<pb::LayerUsage>> count_blocks(replica::ReplicaEpoch& serving) {
    constexpr std::size_t kTalliesAtOnce = 1024;
    pb::LayerUsage usage;
    usage.set_incomplete(serving.store->table().lacking() > 0);
    if (auto done = co_await serving.store->checkpoint(); !done) co_return pass_on(done);
    const store::Tallies& tallies = serving.store->tallies();
    std::size_t seen = 0;
    for (auto tally = tallies.begin(); tally != tallies.end();) {
        const auto [place, blocks] = *tally++;
        if (serving.assignment->has(place.first)) {
            (*usage.mutable_stored())[place.second.value] += blocks;
            if (const std::uint64_t share = share_in_one_copy(serving, place.first, place.second, blocks);
                share > 0)
                (*usage.mutable_blocks())[place.second.value] += share;
        }
        if (++seen % kTalliesAtOnce != 0) continue;
        co_await breathe();
        tally = tallies.upper_bound(place);
    }
    co_return usage;
}

LayerId fork_of(const catalog::Catalog& catalog, const catalog::Vdi& vdi, const catalog::Vdi* parent) {
    const LayerId below = parent == nullptr ? LayerId() : parent->layer;
    LayerId at = vdi.layer;
    while (catalog.layers.at(at).parent != below) at = catalog.layers.at(at).parent;
    return at;
}

void add_page(const Context& context, const catalog::Catalog& catalog, const Page& vdis,
              const LayerUsage& usage, const Caller& caller, pb::VdiList& list) {
    catalog::Standings standings(catalog, usage.blocks);
    catalog::Standings on_disks(catalog, usage.stored);
    for (const catalog::Vdi* vdi : vdis) {
        if (!catalog.check_visible(caller.client, vdi->full_name())) continue;
        const catalog::Standing standing = standings.of(*vdi);
        pb::VdiInfo& info = *list.add_vdis() = info_of(context, *vdi);
        // One that is in the trash is passed over.
        const catalog::Vdi* parent = catalog.find(standing.parent);
        while (parent != nullptr && !parent->is_listed()) parent = catalog.find(standings.of(*parent).parent);
        if (parent != nullptr && catalog.check_visible(caller.client, parent->full_name()))
            info.set_parent(parent->full_name());
        info.set_fork(fork_of(catalog, *vdi, parent).value);
        if (!vdi->is_snapshot() && !usage.blocks.empty())
            info.set_used_with_snapshots(blocks_with_snapshots(catalog, *vdi, usage.blocks) * kBlockBytes);
        info.set_used(standing.own_blocks * kBlockBytes);
        info.set_stored(on_disks.of(*vdi).own_blocks * kBlockBytes);
        info.set_shared(standing.shared_blocks * kBlockBytes);
        info.set_moving(standing.moving);
    }
    const std::set<LayerId> layers = usage.stuck.empty() ? std::set<LayerId>() : layers_of(catalog, vdis);
    for (const pb::Stuck& stuck : usage.stuck) {
        if (layers.contains(LayerId(stuck.layer())) &&
            std::ranges::count(list.stuck(), stuck.layer(), &pb::Stuck::layer) == 0)
            *list.add_stuck() = stuck;
    }
}

Task<std::shared_ptr<const LayerUsage>> usage_for(Context& context, const pb::VdiQuery& request) {
    if (!request.with_usage()) co_return std::make_shared<LayerUsage>();
    if (request.after().empty() || !context.last_usage ||
        now() > context.last_usage->asked_at + kUsageLifetime) {
        LayerUsage usage = co_await gather_layer_usage(context);
        context.last_usage = std::make_shared<LayerUsage>(std::move(usage));
    }
    co_return context.last_usage;
}

}  // namespace

std::set<LayerId> layers_of(const catalog::Catalog& catalog, const std::vector<const catalog::Vdi*>& vdis) {
    std::set<LayerId> layers;
    for (const catalog::Vdi* vdi : vdis) {
        for (LayerId at = vdi->layer; at && layers.insert(at).second;) at = catalog.layers.at(at).parent;
    }
    return layers;
}

Task<LayerUsage> gather_layer_usage(Context& context) {
    const Epoch epoch = context.membership.log().epoch();
    const std::vector<Member> members = context.membership.log().latest().members;
    wire::Message nothing;
    const auto replies = co_await context.ask_each(members, wire::Method::vdi_usage, std::move(nothing));
    LayerUsage usage;
    for (std::size_t i = 0; i < members.size(); ++i) {
        const auto part = wire::parse_reply<pb::LayerUsage>(replies[i]);
        const bool counts = part && part->epoch() == epoch.value;
        if (!counts || part->incomplete()) {
            usage.warnings.push_back(fmt::format("the space in use may be understated, since {} {}",
                                                 to_string(members[i].address),
                                                 counts ? "is recovering" : "did not answer"));
        }
        if (!counts) continue;
        for (const auto& [layer, blocks] : part->blocks()) usage.blocks[LayerId(layer)] += blocks;
        for (const auto& [layer, blocks] : part->stored()) usage.stored[LayerId(layer)] += blocks;
        usage.stuck.insert(usage.stuck.end(), part->stuck().begin(), part->stuck().end());
    }
    co_return usage;
}

pb::VdiInfo info_of(const Context& context, const catalog::Vdi& vdi) {
    pb::VdiInfo info;
    info.set_name(vdi.name);
    info.set_tag(vdi.tag);
    info.set_id(vdi.id.value);
    info.set_identity(vdi.identity.value);
    info.set_size(vdi.size);
    info.set_copies(vdi.scheme.copies);
    describe_storage(*context.membership.view().catalog, vdi.scheme, *info.mutable_storage());
    info.set_unix_seconds(vdi.created.time_since_epoch() / 1s);
    if (const Member* owner = vdi.owner_in(context.membership.log().latest()))
        info.set_owner(to_string(owner->address));
    info.set_orphaned(static_cast<bool>(vdi.former_vdi));
    const catalog::Controls& controls = vdi.controls();
    info.set_is_protected(controls.is_protected);
    if (controls.safekeeping != catalog::Safekeeping())
        *info.mutable_safekeeping() = describe_safekeeping(controls.safekeeping);
    info.set_iops(controls.limits.iops);
    info.set_bandwidth(controls.limits.bandwidth);
    for (const catalog::LockHolder& holder : controls.locks) {
        pb::LockHolder& out = *info.add_locks();
        out.set_client(holder.client);
        if (!holder.node) continue;
        out.set_uuid(to_string(holder.node.value));
        const auto& runs = context.membership.log().last_runs();
        if (const auto run = runs.find(holder.node); run != runs.end())
            out.set_address(to_string(run->second.address));
    }
    return info;
}

Result<pb::VdiInfo> describe_vdi(const Context& context, const std::string& name) {
    const auto vdi = context.membership.view().catalog->find(name);
    if (!vdi) return pass_on(vdi);
    pb::VdiInfo info = info_of(context, **vdi);
    std::vector<Member> placed = context.membership.log().latest().members;
    std::ranges::copy(context.membership.log().latest().leave, std::back_inserter(placed));
    info.set_zones(static_cast<std::uint32_t>(count_zones(placed, info.storage().write_class())));
    return info;
}

Result<pb::VdiInfo> describe_vdi(const Context& context, VdiId vdi) {
    return describe_vdi(context, fmt::format("@{}", vdi.value));
}

std::uint64_t blocks_with_snapshots(const catalog::Catalog& catalog, const catalog::Vdi& vdi,
                                    const catalog::BlockCounts& blocks) {
    Page readers = catalog.own_snapshots(vdi);
    readers.push_back(&vdi);
    std::set<LayerId> seen;
    std::uint64_t sum = 0;
    for (const catalog::Vdi* reader : readers) {
        // A clone begins a family, so what lies below that is its origin's.
        const VdiId family = catalog.layers.at(reader->layer).family;
        for (LayerId at = reader->layer;
             at && catalog.layers.at(at).family == family && seen.insert(at).second;
             at = catalog.layers.at(at).parent) {
            if (const auto count = blocks.find(at); count != blocks.end()) sum += count->second;
        }
    }
    return sum;
}

Task<Result<pb::VdiList>> vdi_largest(Context& context, std::size_t count) {
    const auto current = co_await context.current_catalog();
    if (!current) co_return pass_on(current);
    if (!context.last_usage || now() > context.last_usage->asked_at + kUsageLifetime / 2) {
        LayerUsage usage = co_await gather_layer_usage(context);
        context.last_usage = std::make_shared<LayerUsage>(std::move(usage));
    }
    const catalog::Catalog& catalog = **current;
    // For each family, its blocks and its newest layer that has any.
    std::map<VdiId, std::pair<std::uint64_t, LayerId>> families;
    for (const auto& [id, blocks] : context.last_usage->blocks) {
        const auto* layer = catalog.layers.nodes().find(id);
        if (layer != nullptr && blocks > 0)
            families[layer->family] = {families[layer->family].first + blocks, id};
    }
    std::vector<std::pair<std::uint64_t, LayerId>> largest(std::min(count, families.size()));
    std::ranges::partial_sort_copy(families | std::views::values, largest, std::greater());
    pb::VdiList list;
    for (const auto& [blocks, layer] : largest) {
        catalog.layers.for_each_reader(layer, [&, bytes = blocks * kBlockBytes](VdiId id) {
            const catalog::Vdi& reader = catalog.vdis.at(id);
            pb::VdiInfo& info = *list.add_vdis();
            info.set_name(reader.name);
            info.set_orphaned(static_cast<bool>(reader.lineage()));
            info.set_copies(reader.scheme.copies);
            info.set_used_with_snapshots(bytes);
            return false;
        });
    }
    co_return list;
}

Task<Result<pb::VdiList>> vdi_list(Context& context, const pb::VdiQuery& request, const Caller& caller) {
    const auto current = co_await context.current_catalog();
    if (!current) co_return pass_on(current);
    const catalog::Catalog& catalog = **current;
    auto page = select(catalog, request, request.after());
    if (!page) co_return pass_on(page);
    pb::VdiList list;
    list.set_total(catalog.names.size());
    if (page->empty()) co_return list;
    const std::shared_ptr<const LayerUsage> usage = co_await usage_for(context, request);
    for (const std::string& warning : usage->warnings) list.add_warnings(warning);

    add_page(context, catalog, *page, *usage, caller, list);
    if (request.has_name()) {
        const auto asked = catalog.find(request.name());
        if (asked && !(*asked)->is_snapshot()) {
            if (const std::size_t others = catalog.snapshots_of((*asked)->name).size() + 1 - page->size();
                others > 0)
                list.add_warnings(fmt::format(
                    "the snapshots of an earlier VDI of this name, {} in all, are only in the full listing",
                    others));
        }
        if (asked && request.with_usage() && !list.vdis().empty())
            list.mutable_vdis(0)->set_inherits(inherits(catalog, **asked));
        co_return list;
    }
    while (page->size() >= kPageVdis) {
        if (request.paged()) {
            list.set_next(page->back()->name);
            break;
        }
        // For a collie of the first version, which wants all at once.
        co_await breathe();
        page = select(catalog, request, page->back()->name);
        add_page(context, catalog, *page, *usage, caller, list);
    }
    co_return list;
}

Task<> list_stuck_work(Context& context, google::protobuf::RepeatedPtrField<pb::Stuck>& into) {
    for (const volume::Gateways::Lane& lane : context.gateways.lanes()) {
        const auto layers = co_await run_on(*lane.thread, [&lane] {
            std::map<LayerId, Error> all = lane.gateway->context().stuck_layers;
            for (const auto& [layer, trouble] : lane.gateway->context().due.stuck)
                all.emplace(layer, trouble.cause);
            return all;
        });
        for (const auto& [layer, cause] : layers) {
            pb::Stuck& stuck = *into.Add();
            stuck.set_layer(layer.value);
            stuck.set_full(cause.code == Code::full);
            stuck.set_reason(cause.message);
        }
    }
}

Task<Result<pb::LayerUsage>> vdi_usage(Context& context, const pb::Nothing& /*request*/) {
    pb::LayerUsage usage;
    co_await list_stuck_work(context, *usage.mutable_stuck());
    const std::function<Task<Result<pb::LayerUsage>>(replica::ReplicaEpoch&)> work = count_blocks;
    const auto parts = co_await context.on_each_disk(work);
    if (!parts) co_return pass_on(parts);
    usage.set_epoch(context.membership.log().epoch().value);
    for (const pb::LayerUsage& part : *parts) {
        usage.set_incomplete(usage.incomplete() || part.incomplete());
        for (const auto& [layer, blocks] : part.blocks()) (*usage.mutable_blocks())[layer] += blocks;
        for (const auto& [layer, blocks] : part.stored()) (*usage.mutable_stored())[layer] += blocks;
    }
    co_return usage;
}

}  // namespace sheepfold::api
