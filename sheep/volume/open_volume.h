#pragma once

#include "volume/gateway.h"

namespace sheepfold::volume {

/// A Volume that splits its requests by object.
std::unique_ptr<Volume> open_volume(Gateway& gateway, const VolumeInfo& vdi);

}  // namespace sheepfold::volume
