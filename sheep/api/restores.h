#pragma once

#include "api/context.h"

namespace sheepfold::api {

/// Those that this node is to discard: its own once their client is gone, and as the master those whose node
/// is.
std::vector<catalog::StageId> abandoned_restores(const Context& context);
/// Runs for as long as the node.
Task<> discard_abandoned_restores(Context& context);

}  // namespace sheepfold::api
