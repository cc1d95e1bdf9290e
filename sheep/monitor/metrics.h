#pragma once

#include <string>

#include "monitor/snapshot.h"
#include "nbd/traffic.h"

namespace sheepfold::monitor {

/// In Prometheus's text format. No label holds a user's text.
std::string render_metrics(const Snapshot& snapshot, const nbd::Traffic& traffic,
                           std::size_t nbd_connections);

}  // namespace sheepfold::monitor
