#pragma once

#include <map>
#include <memory>
#include <vector>

#include "storage/disks/disk.h"

namespace sheepfold::disks {

/// Which disk serves which of a node's shards in one epoch. It never changes, so every thread can read it.
struct Homes {
    Epoch epoch;
    /// All that take part in the epoch, and what each has been assigned.
    std::vector<Disk*> disks;
    std::vector<std::shared_ptr<const replica::Assignment>> assignments;
    /// By pool, and then by bucket. Null where this node is no holder.
    std::map<PoolId, std::vector<Disk*>> pools;
    std::shared_ptr<const std::vector<ShardId>> scattered;

    [[nodiscard]] Disk* of(ShardId shard) const {
        const auto found = pools.find(shard.pool);
        return found == pools.end() || shard.bucket >= found->second.size() ? nullptr
                                                                            : found->second[shard.bucket];
    }
};

using HomesPointer = std::shared_ptr<const Homes>;

/// Has a disk answer a request, with one hop if it is on another thread.
Task<wire::Reply> ask(Disk& disk, wire::Method method, wire::Message request);

/// Answers a request between holders for the whole node, from the answers of its disks.
Task<wire::Reply> ask_disks(HomesPointer homes, wire::Method method, wire::Message request);

}  // namespace sheepfold::disks
