#pragma once

#include "protocol/data_messages.h"
#include "storage/replica/recovery.h"

/// A holder's answers to gateways. Code::retry means that nothing was done.
namespace sheepfold::replica {

Task<Result<>> until_open(ReplicaEpoch& serving, ShardId shard, Instant deadline);

Task<wire::Reply> serve_prepare(ReplicaEpoch& serving, Recovery& recovery, protocol::Prepare request);
/// Writes enter the store in the order of their calls.
Task<wire::Reply> serve_write(ReplicaEpoch& serving, Write write);
/// No other change to either object may be under way.
Task<wire::Reply> serve_adoption(ReplicaEpoch& serving, Adoption adoption);
Task<wire::Reply> serve_query(ReplicaEpoch& serving, Recovery& recovery, protocol::Query query,
                              bool with_data);
Task<wire::Reply> serve_mend(ReplicaEpoch& serving, protocol::Query query);

}  // namespace sheepfold::replica
