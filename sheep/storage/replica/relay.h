#pragma once

#include "protocol/data_messages.h"
#include "storage/replica/replica_epoch.h"

namespace sheepfold::replica {

/// Answers a query although this holder lacks some of its objects and cannot fetch them now, as when it is
/// full: it takes their blocks from the members that have the wanted versions, and stores nothing.
Task<Result<Findings>> relay_query(ReplicaEpoch& serving, const protocol::Query& query, bool with_data);

}  // namespace sheepfold::replica
