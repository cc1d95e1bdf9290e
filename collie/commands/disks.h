#pragma once

#include "command.h"

namespace sheepfold::collie {

/// `node md`, with the commands within it.
Command disks_command();

}  // namespace sheepfold::collie
