#pragma once

#include "sim/cluster/cluster.h"

namespace sheepfold::sim {

enum class Mending : std::uint8_t { not_yet, done };

/// Waits for calm, then checks the copies and the space on the disks of all machines that run.
Result<> audit(Cluster& cluster, std::size_t rotted = 0, Mending mending = Mending::not_yet,
               bool may_have_lost = false);
/// The same, once all VDIs and snapshots are deleted: nothing may be left.
Result<> audit_empty(Cluster& cluster);

}  // namespace sheepfold::sim
