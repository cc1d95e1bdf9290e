#pragma once

#include <map>
#include <vector>

#include "catalog/catalog.h"
#include "membership/epoch_log.h"
#include "sim/world/disk.h"
#include "store/blocks.h"

namespace sheepfold::sim {

/// What a power cut would leave on one disk, as the store reads it.
struct Inventory {
    struct Copy {
        store::ObjectState state;
        /// Of its shard.
        Epoch activated;
        std::vector<store::BlockInfo> blocks;
        /// Blocks whose bytes do not match their checksum.
        std::size_t damaged = 0;
    };

    NodeId node;
    membership::RecordPointer latest;
    catalog::Catalog catalog;
    std::map<ObjectId, Copy> copies;
    std::uint64_t used_bytes = 0;
};

/// Works on a copy of the disk, in a world of its own.
Result<Inventory> take_inventory(const Disk& disk, std::uint64_t capacity);

}  // namespace sheepfold::sim
