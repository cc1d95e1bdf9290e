#pragma once

#include "api/context.h"

namespace sheepfold::api {

/// Runs for as long as the node. Tells the writers of coded layers which of this node's objects are due.
Task<> announce_due_objects(Context& context);

}  // namespace sheepfold::api
