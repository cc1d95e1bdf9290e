#pragma once

#include <memory>

#include "host/store_directory.h"
#include "sheepfold/io/event_loop.h"

#include "sheepfold/io/key_value.h"

namespace sheepfold::host {

/// Opens the node's own table in a claimed directory. If the directory is not complete yet, it first creates
/// that, and the parts that it needs as a disk.
Task<Result<std::unique_ptr<KeyValue>>> open_store(EventLoop& loop, StoreDirectory& directory);

}  // namespace sheepfold::host
