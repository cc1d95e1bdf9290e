#include "volume/gateway.h"

#include "base/log.h"
#include "sheepfold/base/units.h"

namespace sheepfold::volume {

Gateway::Gateway(membership::Cluster& cluster, Network& network, net::Handler& local)
    : peers_(network, cluster.self().id, local), context_{.cluster = cluster} {
    cluster.watch(peers_);
    cluster.subscribe([this] { on_view(); });
}

void Gateway::on_view() {
    const membership::View& view = context_.cluster.view();
    RoutePointer& route = context_.route;
    if (route && (!view.serving || view.serving->number != route->epoch())) {
        route->ended = true;
        std::exchange(route, nullptr)->peers.end();
    }
    if (view.serving && !route) {
        revoke_if_dropped(*view.serving);
        peers_.begin_epoch(*view.serving);
        route = std::make_shared<Route>(context_.cluster, peers_);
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
    return context_.cluster.current_catalog(context_.changed);
}

Task<Result<>> Gateway::hand_over(catalog::Claim claim, NodeId to) {
    const RoutePointer route = context_.route;
    const Member* run = route ? route->map.record().member(to) : nullptr;
    if (run == nullptr) co_return fail(Code::retry, "this node does not serve that epoch");
    const std::shared_ptr<Disk> held = disk(claim.vdi);
    co_return co_await held->ownership().hand_over(claim, catalog::Owner::of(*run));
}

Task<> Gateway::drained() {
    const auto disks = open_disks();
    for (const auto& [id, disk] : disks) co_await disk->ownership().passes().drained();
}

}  // namespace sheepfold::volume
