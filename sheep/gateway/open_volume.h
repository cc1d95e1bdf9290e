#pragma once

#include "gateway/disk.h"
#include "gateway/volume.h"

namespace sheepfold::gateway {

/// A Volume that splits its requests by object.
std::unique_ptr<Volume> open_volume(std::shared_ptr<Disk> disk, const catalog::Vdi& vdi);

}  // namespace sheepfold::gateway
