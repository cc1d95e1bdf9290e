#pragma once

#include "volume/gateways.h"

namespace sheepfold::volume {

/// Does one gateway's share of the catalog's jobs, one at a time, for as long as the node runs. A node has
/// those on a writable layer if it owns the VDI, and all others if it is the master. So a layer never has two
/// writers.
Task<> keep_house(const Gateways& all, Gateway& gateway);

}  // namespace sheepfold::volume
