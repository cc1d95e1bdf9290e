#include "monitor/snapshot.h"

namespace sheepfold::monitor {

Task<Snapshot> take_snapshot(api::Context& node, Freshness freshness) {
    const pb::Nothing nothing;
    auto cluster = co_await api::cluster_info(node, nothing);
    auto self = co_await api::node_stat(node, nothing);
    Snapshot snapshot;
    if (cluster) {
        snapshot.cluster = std::move(*cluster);
    } else {
        snapshot.cluster.set_status(pb::ClusterInfo::WAITING);
        snapshot.cluster.set_description(cluster.error().message);
    }
    if (self) snapshot.self = std::move(*self);
    const api::Caller scraper;
    auto mirrors = co_await api::mirror_status(node, nothing, scraper);
    if (mirrors) snapshot.mirrors = std::move(*mirrors);
    snapshot.health = snapshot.cluster.health();
    if (snapshot.cluster.status() != pb::ClusterInfo::RUNNING) co_return snapshot;

    pb::HealthQuery query;
    query.set_may_be_stale(freshness == Freshness::may_be_stale);
    auto found = co_await api::cluster_health(node, query);
    if (found) snapshot.health = std::move(*found);
    co_return snapshot;
}

Task<Inventory> take_inventory(api::Context& node, const Snapshot& snapshot) {
    const auto idle = fail(Code::unavailable, "the cluster does not serve");
    Inventory inventory{.usage = idle, .vdis = idle, .activity = idle, .largest = idle};
    // Each request would wait for it to serve, just when the page is needed at once.
    if (snapshot.cluster.status() != pb::ClusterInfo::RUNNING) co_return inventory;
    const api::Caller page;
    pb::UsageQuery everyone;
    everyone.set_with_writable(true);
    inventory.usage = co_await api::node_usage(node, everyone);
    pb::VdiQuery first_page;
    first_page.set_paged(true);
    inventory.vdis = co_await api::vdi_list(node, first_page, page);
    pb::ActivityQuery all;
    all.set_with_history(true);
    inventory.activity = co_await api::vdi_activity(node, all, page);
    inventory.largest = co_await api::vdi_largest(node, kTopVdis);
    co_return inventory;
}

std::vector<const pb::VdiActivity*> busiest(const pb::Activity& activity, std::size_t count) {
    std::vector<const pb::VdiActivity*> vdis;
    for (const pb::VdiActivity& vdi : activity.vdis()) vdis.push_back(&vdi);
    std::ranges::stable_sort(vdis, std::greater(), [](const pb::VdiActivity* vdi) {
        return std::pair(vdi->recent_iops(), vdi->reads().count() + vdi->writes().count());
    });
    vdis.resize(std::min(count, vdis.size()));
    return vdis;
}

std::string_view status_of(const pb::ClusterInfo& cluster) {
    switch (cluster.status()) {
        case pb::ClusterInfo::UNFORMATTED: return "unformatted";
        case pb::ClusterInfo::HALTED: return "halted";
        case pb::ClusterInfo::RUNNING: break;
        default: return "waiting";
    }
    if (health::find(cluster.health(), health::kReadOnly) != nullptr) return "read-only";
    return health::find(cluster.health(), health::kDegraded) != nullptr ? "degraded" : "running";
}

std::string_view state_of(const pb::Node& node) {
    static_assert(pb::Node::State_ARRAYSIZE == kNodeStates.size());
    return kNodeStates.at(node.state());
}

}  // namespace sheepfold::monitor
