#pragma once

#include "api/context.h"

namespace sheepfold::api {

/// Runs for as long as the node. A VDI's owner takes its scheduled snapshots, so that no guest has to hand it
/// over; the master takes those of the VDIs that have none.
Task<> keep_schedules(Context& context);

void add_missed_snapshots(const Context& context, admin::pb::Health& found);

}  // namespace sheepfold::api
