#pragma once

#include "sim/cluster/cluster.h"

namespace sheepfold::sim {

/// Waits for calm, then checks the copies and the space on the disks of all machines that run.
Result<> audit(Cluster& cluster, std::size_t rotted = 0);

}  // namespace sheepfold::sim
