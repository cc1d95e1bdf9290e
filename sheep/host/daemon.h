#pragma once

#include <optional>

#include "host/background.h"
#include "host/descriptors.h"
#include "host/options.h"

/// What binds a node to Linux: options, the process, its directory and disk folders, RocksDB and the log. It
/// fills the seams of `Platform`, as the simulator does with its own.
namespace sheepfold::host {

/// Runs a node on this host until it stops, then ends the process. `background` is none in the foreground.
[[noreturn]] void run(EventLoop& loop, Options options, Seats seats, Descriptor stop_signals,
                      std::optional<Background> background);

}  // namespace sheepfold::host
