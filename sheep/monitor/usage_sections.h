#pragma once

#include "monitor/snapshot.h"

/// The parts of the status page that show how much the cluster holds and does.
namespace sheepfold::monitor {

std::string capacity(const Snapshot& snapshot, const Inventory& inventory);
std::string load_charts(const Inventory& inventory);
std::string top_vdis(const Inventory& inventory);
std::string disk_table(const Snapshot& snapshot, const Inventory& inventory);

}  // namespace sheepfold::monitor
