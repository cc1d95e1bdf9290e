#pragma once

#include <map>
#include <set>
#include <span>

#include "sim/checks/inventory.h"

namespace sheepfold::sim {

/// What the disks that are left can no longer vouch for. It follows from what is on them, and from no word of
/// a sheep.
class Exposure {
public:
    /// `survivors` are disks, and `records` the epoch log. `destroyed` are the nodes whose disks are all
    /// gone, and
    /// `single_disks` those of other nodes, as their rosters last had them.
    Exposure(std::span<const Inventory> survivors, std::vector<membership::RecordPointer> records,
             std::set<NodeId> destroyed, std::multimap<NodeId, AbsentDisk> single_disks = {});

    /// The first epoch from which on the object's contents may be gone: one whose holders are all destroyed,
    /// after the last that the survivors have activated. Epoch 0 if it may be gone whenever it was written.
    [[nodiscard]] std::optional<Epoch> lost_since(const ObjectId& object, const Redundancy& redundancy) const;
    /// Whether a holder of the latest epoch has good bytes with that checksum.
    [[nodiscard]] bool is_mendable(const ObjectId& object, std::uint32_t block, std::uint64_t checksum,
                                   const Redundancy& redundancy) const;
    /// Whether some generation of that object of a coded layer has more fragments gone or rotten than its
    /// code can do without.
    [[nodiscard]] bool has_too_few_fragments(const catalog::Layer& layer, std::uint32_t index,
                                             const Redundancy& redundancy) const;

private:
    [[nodiscard]] bool is_impaired(const ObjectId& fragment, std::uint32_t stamp, Epoch since,
                                   const Redundancy& redundancy) const;
    [[nodiscard]] Epoch activation_of(NodeId node, ShardId shard) const;
    [[nodiscard]] bool is_gone(NodeId holder, ShardId shard, Epoch epoch) const;
    [[nodiscard]] bool wants_a_lost_version(const ObjectId& object, Epoch settled) const;

    std::span<const Inventory> survivors_;
    std::vector<membership::RecordPointer> records_;
    std::set<NodeId> destroyed_;
    std::multimap<NodeId, AbsentDisk> single_disks_;
};

}  // namespace sheepfold::sim
