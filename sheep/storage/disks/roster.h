#pragma once

#include <deque>
#include <optional>
#include <string>

#include "sheepfold/cluster/epoch_record.h"
#include "sheepfold/io/key_value.h"

namespace sheepfold::disks {

/// What a node must know of a disk while it does not have it.
struct RosterEntry {
    /// The numbers are stored.
    enum class Role : std::uint8_t { active = 0, draining = 1, unplugged = 2, lost = 3 };

    /// None for the node's own directory.
    DiskId id;
    /// Where it was last found.
    std::string path;
    std::uint64_t size = 0;
    Role role = Role::active;
    /// Ascending. A shard is here before the disk activates it, and until the disk has nothing of it.
    std::vector<ShardId> shards;
    /// Set while it is absent: it has served no later epoch.
    std::optional<Epoch> absent_after;
    /// A disk whose store has not come this far is an old copy.
    std::uint64_t position = 0;
    /// It has been absent for `leave-grace`, and no longer counts towards the node's weight.
    bool outstayed_grace = false;
    /// Empty for none.
    std::string disk_class;

    [[nodiscard]] bool is_own_directory() const { return !id; }
    [[nodiscard]] bool is_in_use() const { return role == Role::active || role == Role::draining; }
};

/// All disks that a node has ever had. An entry keeps its place, which is the disk's number.
using Roster = std::deque<RosterEntry>;

/// Empty for a node that has never had a disk besides its own directory.
Task<Result<Roster>> load_roster(KeyValue& table);
RowChange roster_row(const Roster& roster);

/// Sets the weight, the classes and the absent disks.
void describe(const Roster& roster, Member& run);

}  // namespace sheepfold::disks
