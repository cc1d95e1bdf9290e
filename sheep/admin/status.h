#pragma once

#include "admin.pb.h"
#include "membership/state.h"

namespace sheepfold::admin {

/// What `collie cluster info` and `node list` show. `serving` means with a lease.
pb::ClusterInfo describe_cluster(const membership::State& state, bool serving);

/// What follows "Cluster status: ".
std::string describe_status(const membership::State& state, bool serving);

/// Whether the status is only that of a view change, which needs nobody's help.
bool is_in_passing(const membership::State& state, bool serving);

/// Sorted by address.
std::vector<std::string> addresses_of(std::vector<Member> nodes);

}  // namespace sheepfold::admin
