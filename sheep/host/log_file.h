#pragma once

#include <filesystem>

#include "base/log.h"
#include "sheepfold/base/error.h"

namespace sheepfold::host {

/// Sends the log to a rotated file, flushed after each line.
Result<> open_log_file(const std::filesystem::path& path, log::Level threshold, bool copy_to_stderr);

/// Points stderr at the open log file, and at each that follows it, so that a crash leaves its last words.
void send_stderr_to_log_file();

}  // namespace sheepfold::host
