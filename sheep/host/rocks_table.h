#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>

#include "sheepfold/io/event_loop.h"
#include "sheepfold/io/key_value.h"

namespace rocksdb {
class Env;
}

namespace sheepfold::host {

enum class IfMissing : std::uint8_t { create, fail };

struct TableHost {
    /// Tests give other files than the host's.
    rocksdb::Env* files = nullptr;
    /// Told how many bytes are about to be written, on the thread that will write them.
    std::function<void(std::uint64_t)> before_write;
};

/// A table in a RocksDB of its own. It opens after any power cut, but not once it has lost a write that had
/// returned. Opening blocks, and starts threads that a fork would lose. Writes apply in the order of their
/// calls; a read sees at least those that have returned. No key may be empty or begin with two zero bytes.
Result<std::unique_ptr<KeyValue>> open_rocks_table(EventLoop& loop, const std::filesystem::path& path,
                                                   IfMissing if_missing, TableHost host = {});

}  // namespace sheepfold::host
