#pragma once

#include "peering.pb.h"
#include "storage/replica/replica_epoch.h"

namespace sheepfold::replica {

/// Which objects some layers have, or have lost in a gap, in the shards of this disk.
Task<wire::Reply> serve_layer_listing(ReplicaEpoch& serving, const pb::LayerRequest& request);

}  // namespace sheepfold::replica
