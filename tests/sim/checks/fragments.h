#pragma once

#include <span>

#include "sim/checks/inventory.h"

namespace sheepfold::sim {

/// For a calm cluster. Every generation that a map refers to has each fragment on its holder,
/// and a settled object has no other. With `may_have_lost`, neither need be so.
Result<> check_fragments(std::span<const Inventory> members, bool may_have_lost);

}  // namespace sheepfold::sim
