#pragma once

#include <optional>

#include "host/background.h"
#include "host/descriptors.h"
#include "host/options.h"

namespace sheepfold::host {

/// Runs a node on this host until it stops, then ends the process. `background` is none in the foreground.
[[noreturn]] void run(EventLoop& loop, Options options, Seats seats, Descriptor stop_signals,
                      std::optional<Background> background);

}  // namespace sheepfold::host
