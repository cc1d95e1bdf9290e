#pragma once

#include <filesystem>

#include "host/store_directory.h"

namespace sheepfold::host {

/// Changes nothing. Refuses a path that cannot be written, or that it would do harm to overwrite and remove.
Result<> check_pid_file(const std::filesystem::path& path, const StoreDirectory& directory);

Result<> write_pid_file(const std::filesystem::path& path);

}  // namespace sheepfold::host
