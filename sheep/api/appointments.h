#pragma once

#include "api/context.h"

namespace sheepfold::api {

/// Runs for as long as the node. On the master, it does what has come due: it empties the trash, ends
/// maintenance, and finishes a change of key that collie has left half done.
Task<> keep_appointments(Context& context);

}  // namespace sheepfold::api
