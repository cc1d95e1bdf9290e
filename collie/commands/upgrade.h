#pragma once

#include "command.h"

namespace sheepfold::collie {

Command upgrade_command();

}  // namespace sheepfold::collie
