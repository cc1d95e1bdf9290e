#pragma once

#include "volume/gateway.h"

namespace sheepfold::volume {

/// Does this node's share of the catalog's chores, one at a time, for as long as the node runs: those on a
/// writable layer if it owns the VDI, and all others if it is the master. So a layer never has two writers.
/// It also discards the restores that have lost their client or their node.
Task<> keep_house(Gateway& gateway);

/// The chores of the whole cluster, and the abandoned restores that this node is to discard.
std::size_t count_chores(const Context& context);

}  // namespace sheepfold::volume
