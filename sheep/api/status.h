#pragma once

#include "admin.pb.h"
#include "api/diagnosis.h"

namespace sheepfold::api {

namespace pb = admin::pb;

/// What `collie cluster info` and `node list` show. `serving` means with a lease.
pb::ClusterInfo describe_cluster(const membership::State& state, bool serving);

/// What follows "Cluster status: ".
std::string describe_status(const membership::State& state, bool serving);
void describe_storage(const catalog::Catalog& catalog, const catalog::Scheme& scheme,
                      admin::pb::Storage& out);

}  // namespace sheepfold::api
