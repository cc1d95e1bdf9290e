#pragma once

#include <memory>

#include "host/store_directory.h"
#include "sheepfold/io/event_loop.h"
#include "sheepfold/io/file.h"
#include "sheepfold/io/key_value.h"

namespace sheepfold::host {

/// The open parts of a store's directory.
struct Store {
    std::unique_ptr<File> journal;
    std::unique_ptr<File> data;
    std::unique_ptr<KeyValue> epochs;
    std::unique_ptr<KeyValue> index;
};

/// Opens the parts in a claimed directory, and creates them if its store is not complete yet.
Task<Result<Store>> open_store(EventLoop& loop, StoreDirectory& directory);

}  // namespace sheepfold::host
