#pragma once

#include "command.h"

namespace sheepfold::collie {

/// `cluster keygen`, which asks no sheep.
Command keygen_command();
Command rekey_command();

}  // namespace sheepfold::collie
