#pragma once

#include "command.h"

/// Commands that show what nodes are busy with, once or as a live view.
namespace sheepfold::collie {

Command stat_command();
Command recovery_command();

}  // namespace sheepfold::collie
