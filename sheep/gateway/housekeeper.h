#pragma once

#include "gateway/gateway.h"

namespace sheepfold::gateway {

/// Does this node's share of the catalog's chores, one at a time, for as long as the node runs: those on a
/// writable layer if it owns the VDI, and all others if it is the master. So a layer never has two writers.
Task<> keep_house(Gateway& gateway);

}  // namespace sheepfold::gateway
