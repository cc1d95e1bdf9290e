#pragma once

#include <functional>

#include "peering.pb.h"
#include "storage/replica/replica_epoch.h"

/// What a holder knows of lost blocks, and of bad ones without a good copy.
namespace sheepfold::replica {

/// Shows `visit`, ascending from `first` and until it returns false, the objects of a layer in a shard that
/// are lost in a gap and have not been written since.
void for_each_in_gap(const ReplicaEpoch& serving, ShardId shard, LayerId layer, std::uint32_t first,
                     const std::function<bool(std::uint32_t)>& visit);

Task<wire::Reply> serve_damage_listing(ReplicaEpoch& serving, const pb::DamageRequest& request);

/// Objects of the shard with a bad block that some member may have a good copy of. While there are any, the
/// shard's old copies stay.
std::uint64_t count_unsearched(const ReplicaEpoch& serving, ShardId shard);

/// For as long as the epoch lasts: mends the blocks that are marked as bad if a member has a good copy now,
/// and otherwise names the absent nodes that may.
Task<> search_for_good_blocks(ReplicaEpochPointer serving);

}  // namespace sheepfold::replica
