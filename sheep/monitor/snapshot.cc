#include "monitor/snapshot.h"

namespace sheepfold::monitor {
namespace {

using wire::Method;

template <typename Answer>
Task<Result<Answer>> ask(net::Handler& admin, Method method, const wire::Message* request = nullptr) {
    Task<wire::Reply> call = admin.handle(method, request != nullptr ? *request : wire::Message());
    co_return wire::parse_reply<Answer>(co_await call);
}

}  // namespace

Task<Snapshot> take_snapshot(net::Handler& admin, Freshness freshness) {
    auto cluster = co_await ask<pb::ClusterInfo>(admin, Method::cluster_info);
    auto self = co_await ask<pb::NodeUsage>(admin, Method::node_stat);
    Snapshot snapshot;
    if (cluster) {
        snapshot.cluster = std::move(*cluster);
    } else {
        snapshot.cluster.set_status(pb::ClusterInfo::WAITING);
        snapshot.cluster.set_description(cluster.error().message);
    }
    if (self) snapshot.self = std::move(*self);
    snapshot.health = snapshot.cluster.health();
    if (snapshot.cluster.status() != pb::ClusterInfo::RUNNING) co_return snapshot;

    pb::HealthQuery query;
    query.set_may_be_stale(freshness == Freshness::may_be_stale);
    const wire::Message request = wire::to_message(query);
    auto found = co_await ask<pb::Health>(admin, Method::cluster_health, &request);
    if (found) snapshot.health = std::move(*found);
    co_return snapshot;
}

Task<Inventory> take_inventory(net::Handler& admin, const Snapshot& snapshot) {
    const auto idle = fail(Code::unavailable, "the cluster does not serve");
    Inventory inventory{.usage = idle, .vdis = idle};
    // Each request would wait for it to serve, just when the page is needed at once.
    if (snapshot.cluster.status() != pb::ClusterInfo::RUNNING) co_return inventory;
    inventory.usage = co_await ask<pb::Usage>(admin, Method::node_usage);
    pb::VdiQuery first_page;
    first_page.set_paged(true);
    const wire::Message request = wire::to_message(first_page);
    inventory.vdis = co_await ask<pb::VdiList>(admin, Method::vdi_list, &request);
    co_return inventory;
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
