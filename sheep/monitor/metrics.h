#pragma once

#include <string>

#include "frontend/traffic.h"
#include "monitor/snapshot.h"

namespace sheepfold::monitor {

/// In Prometheus's text format. No label holds a user's text.
std::string render_metrics(const Snapshot& snapshot, const frontend::Traffic& traffic,
                           const pb::Activity& activity);

}  // namespace sheepfold::monitor
