#pragma once

#include <array>
#include <string_view>

#include "admin.pb.h"
#include "net/handler.h"

namespace sheepfold::monitor {

namespace pb = admin::pb;

/// What this node knows by itself, so it is there while the cluster does not serve.
struct Snapshot {
    pb::ClusterInfo cluster;
    pb::NodeUsage self;
};

/// What only a cluster that serves can tell.
struct Inventory {
    Result<pb::Usage> usage;
    Result<pb::VdiList> vdis;
};

/// Both ask what collie would.
Task<Snapshot> take_snapshot(net::Handler& admin);
Task<Inventory> take_inventory(net::Handler& admin, const Snapshot& snapshot);

inline constexpr std::array<std::string_view, 6> kHealths{"running", "degraded", "read-only",
                                                          "waiting", "halted",   "unformatted"};
/// One of kHealths.
std::string_view health_of(const pb::ClusterInfo& cluster);

inline constexpr std::array<std::string_view, 5> kNodeStates{"trusted", "suspected", "unstable", "left",
                                                             "joining"};
/// One of kNodeStates.
std::string_view state_of(const pb::Node& node);

}  // namespace sheepfold::monitor
