#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "control/catalog/catalog.h"
#include "control/membership/epoch_log.h"
#include "protocol/blocks.h"
#include "sim/stamp.h"
#include "sim/world/disk.h"

namespace sheepfold::sim {

/// What a power cut would leave on one disk, as the store reads it.
struct Inventory {
    /// Where a block of data lies, and what was written to it.
    struct Spot {
        /// None while it is in the journal.
        std::optional<std::uint64_t> in_data_file;
        /// Of its two halves. One flipped bit does not change them.
        std::array<Stamp, 2> stamps{};
        bool damaged = false;
    };
    struct Copy {
        ObjectState state;
        std::vector<BlockInfo> blocks;
        /// Blocks whose bytes do not match their checksum.
        std::size_t damaged = 0;
        std::map<std::uint32_t, Spot> spots;
    };

    NodeId node;
    membership::RecordPointer latest;
    catalog::Catalog catalog;
    std::map<ObjectId, Copy> copies;
    std::map<ShardId, Epoch> activations;
    std::uint64_t used_bytes = 0;
};

/// Works on a copy of the disk, in a world of its own. Code::missing if it has no epoch log.
Result<Inventory> take_inventory(const Disk& disk, std::uint64_t capacity);
/// Looks only into the first `objects` of each layer, and takes no checkpoint, so that the spots are those of
/// the disk itself and `used_bytes` is not exact.
Result<Inventory> survey_disk(const Disk& disk, std::uint64_t capacity, std::uint32_t objects);

}  // namespace sheepfold::sim
