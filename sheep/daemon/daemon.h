#pragma once

#include <optional>

#include "daemon/background.h"
#include "daemon/descriptors.h"
#include "daemon/options.h"

namespace sheepfold::daemon {

/// Runs a node on this host until it stops, then ends the process. `background` is none in the foreground.
[[noreturn]] void run(EventLoop& loop, Options options, Seats seats, Descriptor stop_signals,
                      std::optional<Background> background);

}  // namespace sheepfold::daemon
