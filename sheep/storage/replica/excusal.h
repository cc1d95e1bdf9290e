#pragma once

#include "storage/replica/replica_epoch.h"

namespace sheepfold::replica {

/// Takes this node out of the shards that it has no room to catch up in, so that their other holders can take
/// writes, and brings it back once it has room. It outlives the epochs.
class Excusal {
public:
    /// For a write that this node has no room for. True if an epoch is coming in which it is no holder.
    bool ask(ReplicaEpoch& serving, ShardId shard);
    /// Call it from time to time.
    void review(ReplicaEpoch& serving);

private:
    Duration stay_out_{};
    Instant until_ = Instant::min();
};

}  // namespace sheepfold::replica
