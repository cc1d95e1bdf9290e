#pragma once

#include <functional>

#include <span>
#include <vector>

#include "sheepfold/health/fullness.h"
#include "storage/store/object_table.h"

/// Which of a node's disks has which of its shards. Does no I/O.
namespace sheepfold::disks {

/// What one disk has when an epoch begins.
struct Contents {
    ByShard<store::ShardState> shards;
    health::Space space;
    std::uint64_t position = 0;
    bool draining = false;
    std::string disk_class;
};

struct DiskPlan {
    /// For each shard, the position of its disk.
    std::vector<std::size_t> homes;
    /// In shards that move only to even the disks out.
    std::uint64_t objects_moved = 0;
};

/// A shard stays on the disk that has activated it last, unless that is draining, or has more than its share
/// and `may_move` allows it. Others go by the disks' sizes. They keep to the class, if a disk
/// has it. There must be a disk.
DiskPlan place_on_disks(std::span<const ShardId> shards, std::span<const Contents> disks,
                        const std::function<bool(ShardId)>& may_move, std::string_view disk_class = {});

}  // namespace sheepfold::disks
