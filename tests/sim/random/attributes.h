#pragma once

#include "sim/cluster/cluster.h"
#include "sim/random/ledger.h"

namespace sheepfold::sim {

/// An errand of the operator's. To the ledger, the attribute is the one piece of a VDI of its own.
Task<> set_or_get_attribute(Cluster& cluster, Ledger& ledger, std::string vdi);

}  // namespace sheepfold::sim
