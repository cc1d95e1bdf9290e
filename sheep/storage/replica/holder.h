#pragma once

#include "peering.pb.h"
#include "storage/replica/replica_epoch.h"

/// A node's answers to the leaders of shards.
namespace sheepfold::replica {

Task<wire::Reply> serve_survey(ReplicaEpoch& serving, const pb::Shards& request);
Task<wire::Reply> serve_listing(ReplicaEpoch& serving, const pb::Shards& request);
Task<wire::Reply> serve_activation(ReplicaEpoch& serving, const pb::Activate& request);
Task<wire::Reply> serve_opening(ReplicaEpoch& serving, const pb::Shards& request);
/// Answers only once all of this node's shards of the class are peered, so that no object is missed.
Task<wire::Reply> serve_purge(ReplicaEpoch& serving, const pb::Shards& request);

}  // namespace sheepfold::replica
