#pragma once

#include <map>
#include <span>

#include "control/catalog/catalog.h"
#include "control/membership/epoch_log.h"
#include "sheepfold/cluster/placement.h"

namespace sheepfold::protocol {

using membership::NodeSet;

/// Who held the shards of one pool in the epochs before a serving one, and what has become of them. Does no
/// I/O.
class HolderHistory {
public:
    /// Of the holders of one group in one epoch.
    struct Fates {
        bool any_present = false;
        bool any_lost = false;
        /// Nodes that are absent, or whose disk is.
        NodeSet absent;
        /// Otherwise nothing could be written to the group.
        bool could_write = false;
    };

    HolderHistory(const membership::EpochLog& log, Epoch epoch, const Redundancy& redundancy,
                  catalog::Losses lost)
        : log_(log), epoch_(epoch), redundancy_(redundancy), lost_(std::move(lost)) {}

    [[nodiscard]] Epoch epoch() const { return epoch_; }
    [[nodiscard]] const Redundancy& redundancy() const { return redundancy_; }

    Fates fates(std::uint16_t bucket, Epoch epoch);
    /// Of the copies of an object that was written in `written`. It names only the latest holders that are
    /// absent; older ones are named once these are back or lost.
    Fates whereabouts(std::uint16_t bucket, Epoch written);
    /// Those of `absent` that have ever held a shard of the group.
    NodeSet keepers(std::uint16_t bucket, std::span<const Member> absent);

private:
    void add_member(const Member& member, ShardId shard, Epoch epoch, Fates& fates) const;

    const membership::EpochLog& log_;
    Epoch epoch_;
    Redundancy redundancy_;
    catalog::Losses lost_;
    std::map<Epoch, Placement> placements_;
};

/// The nodes that may come back, or whose disk may, with a good copy of a block of the shard's group.
NodeSet absent_keepers(const membership::EpochLog& log, const catalog::Catalog& catalog, ShardId shard);

}  // namespace sheepfold::protocol
