#pragma once

#include <span>

#include "sim/checks/inventory.h"

namespace sheepfold::sim {

/// In a calm cluster, every holder of an object has it, in the same version and with the same blocks. At most
/// `rotted` blocks may be damaged, and none if nothing has rotted. A block that is bad on all holders counts
/// once.
Result<> check_copies(std::span<const Inventory> members, std::size_t rotted);

/// After `cluster check`, a block is damaged only where no holder has a good copy.
Result<> check_mended(std::span<const Inventory> members);

/// In a calm cluster, no space goes to deleted VDIs, to copies that a full set of holders has made needless,
/// or to blocks that no object refers to.
Result<> check_space(std::span<const Inventory> members);

}  // namespace sheepfold::sim
