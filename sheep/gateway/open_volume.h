#pragma once

#include "gateway/gateway.h"

namespace sheepfold::gateway {

/// A Volume that splits its requests by object.
std::unique_ptr<Volume> open_volume(Gateway& gateway, const catalog::Vdi& vdi);

}  // namespace sheepfold::gateway
