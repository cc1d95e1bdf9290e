#pragma once

#include <filesystem>
#include <memory>

#include "sheepfold/io/event_loop.h"
#include "sheepfold/io/file.h"

namespace sheepfold {

enum class Caching : std::uint8_t {
    /// Direct I/O.
    none,
    page_cache,
};

/// Opens or creates a file for this process alone.
Task<Result<std::unique_ptr<File>>> open_file(EventLoop& loop, std::filesystem::path path, Caching caching);

/// Makes the names in a directory durable. Blocks.
Result<> sync_directory(const std::filesystem::path& path);

}  // namespace sheepfold
