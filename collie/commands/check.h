#pragma once

#include "command.h"

/// Commands that look at the copies themselves.
namespace sheepfold::collie {

Command cluster_check_command();
Command vdi_check_command();
Command object_command();

}  // namespace sheepfold::collie
