#pragma once

#include <string_view>

#include "sheepfold/base/error.h"
#include "sheepfold/io/descriptor.h"

namespace sheepfold::host {

/// Whether systemd has connected stderr to its journal.
bool stderr_is_journal();

/// Writes to stderr, with a priority such as SD_ERR before each line.
void write_to_journal(std::string_view priority, std::string_view message);

/// Tells the user on stderr.
void complain(std::string_view message);

/// Opens the standard streams that are closed, and ignores SIGPIPE and SIGHUP.
Result<> prepare_process();

/// Blocks SIGTERM and SIGINT, and gives a descriptor that is readable once either came. Threads inherit the
/// mask, so there must be none yet.
Result<Descriptor> catch_stop_signals();

}  // namespace sheepfold::host
