#pragma once

#include <string>

#include "monitor/snapshot.h"
#include "sheepfold/base/time.h"

namespace sheepfold::monitor {

/// One HTML document of bounded size, which has no script and loads nothing else.
std::string render_status_page(const Snapshot& snapshot, const Inventory& inventory, WallTime time);

}  // namespace sheepfold::monitor
