#pragma once

#include <array>
#include <string_view>

#include "api/management.h"
#include "sheepfold/health/findings.h"

namespace sheepfold::monitor {

namespace pb = admin::pb;

/// What is there even while the cluster does not serve.
struct Snapshot {
    pb::ClusterInfo cluster;
    pb::NodeUsage self;
    pb::Health health;
    pb::MirrorList mirrors;
};

/// What only a cluster that serves can tell.
struct Inventory {
    Result<pb::Usage> usage;
    Result<pb::VdiList> vdis;
    Result<pb::Activity> activity;
    Result<pb::VdiList> largest;
};

inline constexpr std::size_t kTopVdis = 10;

enum class Freshness : std::uint8_t { fresh, may_be_stale };

Task<Snapshot> take_snapshot(api::Context& node, Freshness freshness);
Task<Inventory> take_inventory(api::Context& node, const Snapshot& snapshot);

/// Of late, and then of all time.
std::vector<const pb::VdiActivity*> busiest(const pb::Activity& activity, std::size_t count);

inline constexpr std::array<std::string_view, 6> kStatuses{"running", "degraded", "read-only",
                                                           "waiting", "halted",   "unformatted"};
/// One of kStatuses.
std::string_view status_of(const pb::ClusterInfo& cluster);

inline constexpr std::array<std::string_view, 5> kNodeStates{"trusted", "suspected", "unstable", "left",
                                                             "joining"};
/// One of kNodeStates.
std::string_view state_of(const pb::Node& node);

}  // namespace sheepfold::monitor
