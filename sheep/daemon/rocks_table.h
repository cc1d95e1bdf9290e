#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "sheepfold/io/event_loop.h"
#include "sheepfold/io/key_value.h"

namespace rocksdb {
class Env;
}

namespace sheepfold::daemon {

enum class IfMissing : std::uint8_t { create, fail };

/// A table in a RocksDB of its own. Opening blocks, and starts threads that a fork would lose. Writes apply
/// in the order of their calls; a read sees at least those that have returned. Tests give it other `files`
/// than the host's.
Result<std::unique_ptr<KeyValue>> open_rocks_table(EventLoop& loop, const std::filesystem::path& path,
                                                   IfMissing if_missing, rocksdb::Env* files = nullptr);

}  // namespace sheepfold::daemon
