#include "volume/gateway.h"

#include "base/log.h"
#include "sheepfold/base/units.h"

namespace sheepfold::volume {

Gateway::Gateway(membership::Cluster& cluster, Network& network, net::Handler& local,
                 std::uint64_t memory_bytes)
    : peers_(network, cluster.self().id, local), memory_(memory_bytes), context_{.cluster = cluster} {
    cluster.watch(peers_);
    cluster.subscribe([this] { on_view(); });
}

void Gateway::on_view() {
    const membership::View& view = context_.cluster.view();
    GatewayEpochPointer& serving = context_.serving;
    if (serving && (!view.serving || view.serving->number != serving->epoch())) {
        serving->ended = true;
        std::exchange(serving, nullptr)->peers.end();
    }
    if (view.serving && !serving) {
        revoke_if_forced(*view.serving);
        revoke_if_dropped(*view.serving);
        peers_.begin_epoch(*view.serving);
        serving = std::make_shared<GatewayEpoch>(context_.cluster, peers_, memory_);
    }
    if (serving) serving->map.learn(*view.catalog);
    follow_vdis(*view.catalog);
    context_.changed.notify_all();
}

void Gateway::follow_vdis(const catalog::Catalog& catalog) {
    const auto tell = [this](VdiId id, const catalog::Vdi* before, const catalog::Vdi* after) {
        if (after == nullptr) meters_.erase(id);
        const auto open = open_.find(id);
        if (open == open_.end() || before == nullptr || after == nullptr) return;
        const auto shared = open->second.lock();
        if (shared && before->size != after->size) shared->tell_size(after->size);
        // Its readers would otherwise get parts of two points in time.
        if (const VdiId point = after->safekeeping().point;
            shared && point && point != before->safekeeping().point)
            shared->revoke(SharedVdi::Whom::everyone);
    };
    if (!open_.empty() || !meters_.empty()) catalog.vdis.for_each_change_since(vdis_seen_, tell);
    vdis_seen_ = catalog.vdis;
}

/// Nothing tells who has had a VDI in the epochs that a forced recovery leaves behind.
void Gateway::revoke_if_forced(const EpochRecord& record) {
    if (std::exchange(forced_recoveries_, record.generation) == record.generation || !last_served_) return;
    for (const auto& [id, shared] : open_vdis()) shared->revoke(SharedVdi::Whom::writers);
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
    for (const auto& [id, shared] : open_vdis()) {
        const catalog::Vdi* vdi = cluster.view().catalog->find(id);
        if (vdi == nullptr || vdi->is_snapshot() || vdi->owner == catalog::Owner::of(cluster.self()))
            continue;
        log::warning("closing the clients of {}, since this node was out of the cluster",
                     quoted_text(vdi->name));
        shared->revoke(SharedVdi::Whom::everyone);
    }
}

std::vector<std::pair<VdiId, std::shared_ptr<SharedVdi>>> Gateway::open_vdis() const {
    std::vector<std::pair<VdiId, std::shared_ptr<SharedVdi>>> vdis;
    for (const auto& [id, weak] : open_) {
        if (auto shared = weak.lock()) vdis.emplace_back(id, std::move(shared));
    }
    return vdis;
}

std::shared_ptr<SharedVdi> Gateway::shared(VdiId vdi) {
    if (open_.size() >= tidy_at_) {
        std::erase_if(open_, [](const auto& entry) { return entry.second.expired(); });
        tidy_at_ = 2 * open_.size() + 1;
    }
    std::weak_ptr<SharedVdi>& known = open_[vdi];
    std::shared_ptr<SharedVdi> shared = known.lock();
    if (!shared) known = shared = std::make_shared<SharedVdi>(context_, vdi);
    return shared;
}

Task<Result<std::shared_ptr<const catalog::Catalog>>> Gateway::current_catalog() {
    return context_.cluster.current_catalog(context_.changed);
}

std::shared_ptr<Meter> Gateway::meter(VdiId vdi) {
    if (meters_.size() >= tidy_meters_at_) {
        std::erase_if(meters_, [](const auto& entry) { return entry.second.use_count() == 1; });
        tidy_meters_at_ = meters_.size() + kIdleMeters;
    }
    std::shared_ptr<Meter>& meter = meters_[vdi];
    if (!meter) meter = std::make_shared<Meter>();
    return meter;
}

Task<Result<Throttle::Debt>> Gateway::hand_over(catalog::Claim claim, NodeId to) {
    const GatewayEpochPointer serving = context_.serving;
    const Member* run = serving ? serving->map.record().member(to) : nullptr;
    if (run == nullptr) co_return fail(Code::retry, "this node does not serve that epoch");
    const std::shared_ptr<SharedVdi> held = shared(claim.vdi);
    co_return co_await held->ownership().hand_over(claim, catalog::Owner::of(*run));
}

Task<> Gateway::drained() {
    const auto vdis = open_vdis();
    for (const auto& [id, shared] : vdis) co_await shared->ownership().passes().drained();
}

}  // namespace sheepfold::volume
