#pragma once

#include "volume/gateways.h"

namespace sheepfold::volume {

/// Goes through one gateway's due objects, one at a time, for as long as the node runs. It has the same
/// layers as the housekeeper, and leaves alone those that it is moving.
Task<> encode_due_objects(const Gateways& all, Gateway& gateway);

}  // namespace sheepfold::volume
