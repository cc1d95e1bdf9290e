#pragma once

#include "command.h"

namespace sheepfold::collie {

Command map_command();
Command unmap_command();
Command showmapped_command();

}  // namespace sheepfold::collie
