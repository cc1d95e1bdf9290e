#pragma once

#include "storage/replica/replica_epoch.h"

namespace sheepfold::replica {

/// Peers the shards of one class in which this node is the first holder, and later has their old copies
/// deleted. Ends with that, or with the epoch.
Task<> lead_shards(ReplicaEpochPointer serving, Redundancy redundancy);

}  // namespace sheepfold::replica
