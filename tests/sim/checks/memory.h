#pragma once

#include "sim/cluster/cluster.h"

namespace sheepfold::sim {

enum class Load : std::uint8_t { none, clients_and_faults };

/// The tasks of each sheep and the buffers of all stay within bounds that depend on the number of nodes
/// alone, however many epochs, connections and requests there have been.
Result<> check_memory(const Cluster& cluster, Load load);

}  // namespace sheepfold::sim
