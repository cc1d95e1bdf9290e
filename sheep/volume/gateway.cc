#include "volume/gateway.h"

#include "base/log.h"
#include "control/catalog/codec.h"
#include "peering.pb.h"
#include "proto/convert.h"
#include "sheepfold/base/units.h"
#include "volume/open_volume.h"

namespace sheepfold::volume {
namespace {

constexpr std::size_t kNamesAtOnce = 4096;

Task<> watch_for_stalls(RoutePointer route) {
    co_await route->peers.watch_for_stalls();
}

}  // namespace

Gateway::Gateway(membership::Cluster& cluster, Network& network, net::Handler& local)
    : network_(network), local_(local), context_{.cluster = cluster} {
    cluster.subscribe([this] { on_view(); });
}

void Gateway::on_view() {
    const membership::View& view = context_.cluster.view();
    RoutePointer& route = context_.route;
    if (route && (!view.serving || view.serving->number != route->epoch())) {
        route->ended = true;
        std::exchange(route, nullptr)->peers.shut_down("the epoch has ended");
    }
    if (view.serving && !route) {
        revoke_if_dropped(*view.serving);
        route = std::make_shared<Route>(context_.cluster, network_, local_);
        spawn(watch_for_stalls(route));
    }
    if (route) route->map.learn(*view.catalog);
    context_.changed.notify_all();
}

/// While this node was out, its clients may have repeated their requests elsewhere and moved on. Only where
/// nobody else has had the VDI since are the old requests still the latest.
void Gateway::revoke_if_dropped(const EpochRecord& record) {
    const membership::Cluster& cluster = context_.cluster;
    bool dropped = false;
    for (Epoch epoch = last_served_.next(); last_served_ && epoch < record.number; epoch = epoch.next()) {
        const EpochRecord& missed = *cluster.log().at(epoch);
        dropped |= missed.serving && !missed.includes(cluster.self());
    }
    last_served_ = record.number;
    if (!dropped) return;
    for (const auto& [id, disk] : open_disks()) {
        const catalog::Vdi* vdi = cluster.view().catalog->find(id);
        if (vdi == nullptr || vdi->is_snapshot() || vdi->owner == catalog::Owner::of(cluster.self()))
            continue;
        log::warning("closing the clients of {}, since this node was out of the cluster",
                     quoted_text(vdi->name));
        disk->revoke(Disk::Whom::everyone);
    }
}

std::vector<std::pair<VdiId, std::shared_ptr<Disk>>> Gateway::open_disks() const {
    std::vector<std::pair<VdiId, std::shared_ptr<Disk>>> disks;
    for (const auto& [id, weak] : disks_) {
        if (auto disk = weak.lock()) disks.emplace_back(id, std::move(disk));
    }
    return disks;
}

std::shared_ptr<Disk> Gateway::disk(VdiId vdi) {
    if (disks_.size() >= tidy_at_) {
        std::erase_if(disks_, [](const auto& entry) { return entry.second.expired(); });
        tidy_at_ = 2 * disks_.size() + 1;
    }
    std::weak_ptr<Disk>& known = disks_[vdi];
    std::shared_ptr<Disk> disk = known.lock();
    if (!disk) known = disk = std::make_shared<Disk>(context_, vdi);
    return disk;
}

Task<Result<std::shared_ptr<const catalog::Catalog>>> Gateway::current_catalog() {
    const membership::Cluster& cluster = context_.cluster;
    const Instant deadline = now() + kCatalogPatience;
    std::shared_ptr<const catalog::Catalog> first_seen;
    while (true) {
        const membership::View& view = cluster.view();
        if (cluster.has_lease()) {
            // A change that was on its way at the first look is the only one that can have been confirmed.
            if (view.catalog_is_current || (first_seen && first_seen != view.catalog)) co_return view.catalog;
            first_seen = view.catalog;
        }
        if (now() >= deadline) co_return fail(Code::unavailable, "the cluster does not serve");
        co_await context_.changed.wait_until(deadline);
    }
}

Task<Result<std::vector<std::string>>> Gateway::names() {
    const auto catalog = co_await current_catalog();
    if (!catalog) co_return pass_on(catalog);
    std::vector<std::string> names;
    for (const auto& [key, id] : (*catalog)->names) {
        names.push_back(catalog::Catalog::name_key(key));
        if (names.size() % kNamesAtOnce == 0) co_await breathe();
    }
    co_return names;
}

Task<Result<std::vector<Snapshot>>> Gateway::snapshots(std::string name) {
    const auto catalog = co_await current_catalog();
    if (!catalog) co_return pass_on(catalog);
    const auto vdi = (*catalog)->find(name);
    if (!vdi) co_return pass_on(vdi);
    std::vector<Snapshot> snapshots;
    for (const catalog::Vdi* snapshot : (*catalog)->snapshots_of((*vdi)->name)) {
        if (snapshot != *vdi) snapshots.push_back({.id = snapshot->id, .tag = snapshot->tag});
    }
    co_return snapshots;
}

Task<Result<std::unique_ptr<Volume>>> Gateway::open(std::string name) {
    const auto catalog = co_await current_catalog();
    if (!catalog) co_return pass_on(catalog);
    const auto vdi = (*catalog)->find(name);
    if (!vdi) co_return pass_on(vdi);
    co_return open_volume(*this, **vdi);
}

Task<wire::Reply> Gateway::serve_hand_over(wire::Message request) {
    const auto parsed = wire::parse<pb::HandOver>(request.head);
    if (!parsed) co_return pass_on(parsed);
    const catalog::Claim claim = catalog::from_proto(parsed->claim());
    const RoutePointer route = context_.route;
    const Member* to = route ? route->map.record().member(NodeId(from_proto(parsed->to()))) : nullptr;
    if (to == nullptr) co_return fail(Code::retry, "this node does not serve that epoch");
    const std::shared_ptr<Disk> held = disk(claim.vdi);
    if (auto done = co_await held->ownership().hand_over(claim, catalog::Owner::of(*to)); !done)
        co_return pass_on(done);
    co_return wire::Message();
}

Task<wire::Reply> Gateway::serve_last_write(wire::Message request) {
    const auto query = wire::parse<pb::WriteQuery>(request.head);
    if (!query) co_return pass_on(query);
    pb::LastWrite last;
    last.set_nanoseconds_ago((now() - disk(VdiId(query->vdi()))->ownership().last_write_at()).count());
    co_return wire::to_message(last);
}

Task<> Gateway::drained() {
    const auto disks = open_disks();
    for (const auto& [id, disk] : disks) co_await disk->ownership().passes().drained();
}

}  // namespace sheepfold::volume
