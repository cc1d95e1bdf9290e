#pragma once

#include "sim/cluster/cluster.h"

namespace sheepfold::sim {

/// Waits for calm, then checks the copies and the space on the disks of all machines that run.
Result<> audit(Cluster& cluster, std::size_t rotted = 0);
/// The same, once all VDIs and snapshots are deleted: nothing may be left.
Result<> audit_empty(Cluster& cluster);

}  // namespace sheepfold::sim
