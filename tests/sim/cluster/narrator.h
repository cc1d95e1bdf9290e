#pragma once

#include <string>

#include "membership.pb.h"
#include "sim/world/network.h"

namespace sheepfold::sim {

/// The membership message in a frame; an empty one for any other frame.
pb::Control control_in(const Frame& frame);

bool is_heartbeat(const Frame& frame);

/// A few words for the trace. Heartbeats and the operator's polling get none.
std::string narrate(const Frame& frame);

}  // namespace sheepfold::sim
