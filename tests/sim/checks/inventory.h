#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "control/catalog/catalog.h"
#include "control/membership/epoch_log.h"
#include "protocol/blocks.h"
#include "sim/cluster/machine.h"
#include "sim/stamp.h"
#include "storage/disks/roster.h"

namespace sheepfold::sim {

/// What a power cut would leave on one disk, or on all of a node, as the store reads it.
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
    /// Of one disk: which it is.
    Disk* disk = nullptr;
    /// Of a node: what lies on other disks than the one that has activated its shard last.
    std::multimap<ObjectId, Copy> leftovers;
};

/// Works on copies of the disks, in a world of its own. Code::missing if the node has no epoch log.
Result<Inventory> take_inventory(const Machine& machine);
/// One for each disk that is not among `gone`. Looks only into the first `objects` of each layer, and takes
/// no checkpoint, so that the spots are those of the disks themselves and `used_bytes` is not exact.
Result<std::vector<Inventory>> survey_disks(const Machine& machine, std::uint32_t objects,
                                            const std::set<DiskId>& gone = {});

disks::Roster roster_on(const Machine& machine);

}  // namespace sheepfold::sim
