#pragma once

#include <filesystem>
#include <memory>

#include "sheepfold/io/event_loop.h"
#include "sheepfold/io/file.h"

namespace sheepfold {

/// Opens or creates a file for this process alone.
Task<Result<std::unique_ptr<File>>> open_direct_file(EventLoop& loop, std::filesystem::path path);

/// Makes the names in a directory durable. Blocks.
Result<> sync_directory(const std::filesystem::path& path);

}  // namespace sheepfold
