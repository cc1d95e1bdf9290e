#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sheepfold/base/address.h"
#include "sheepfold/base/ids.h"
#include "sheepfold/base/time.h"
#include "sheepfold/cluster/level.h"

namespace sheepfold {

/// A disk that its node does without: it is missing, has failed, or is set aside.
struct AbsentDisk {
    DiskId id;
    /// It has served no later epoch.
    Epoch until;
    /// Ascending: all of which it may have a copy.
    std::vector<ShardId> shards;

    [[nodiscard]] bool may_have(ShardId shard, Epoch of) const {
        return of <= until && std::ranges::binary_search(shards, shard);
    }
    bool operator==(const AbsentDisk&) const = default;
};

/// The disks of one class on one node.
struct ClassShare {
    std::string name;
    std::uint64_t weight = 0;
    /// All of them are absent.
    bool diskless = false;

    bool operator==(const ClassShare&) const = default;
};

/// One run of one node.
struct Member {
    NodeId id;
    Incarnation incarnation;
    StartId start;
    Address address;
    Zone zone;
    /// What its disks may take, in bytes; 0 for a gateway.
    std::uint64_t weight = 0;
    /// Ascending: shards that it has no room to catch up in, and leaves to their other holders.
    std::vector<ShardId> excused;

    std::vector<AbsentDisk> absent_disks;
    /// All of its disks are absent. It keeps its place in placement, and holds nothing.
    bool diskless = false;

    /// By name. Disks without a class are in none.
    std::vector<ClassShare> classes;

    /// The empty class stands for all disks.
    [[nodiscard]] std::uint64_t weight_in(std::string_view disk_class) const;
    [[nodiscard]] bool stores(std::string_view disk_class = {}) const;
    bool operator==(const Member&) const = default;
};

inline const Member* find_member(std::span<const Member> members, NodeId id) {
    const auto found = std::ranges::find(members, id, &Member::id);
    return found == members.end() ? nullptr : &*found;
}

/// What `format` fixes for the life of a cluster.
struct ClusterParameters {
    ClusterId cluster;
    std::uint16_t buckets = 0;
    /// Set for a cluster held in memory: how many of its nodes may fail for good.
    std::optional<unsigned> max_bad;

    [[nodiscard]] bool in_memory() const { return max_bad.has_value(); }
    bool operator==(const ClusterParameters&) const = default;
};

struct EpochRecord {
    ClusterParameters parameters;
    /// Counts forced recoveries.
    std::uint64_t generation = 0;
    Epoch number;
    WallTime time;
    std::uint64_t previous_hash = 0;
    /// Longest-serving first, so the first is the epoch's master.
    std::vector<Member> members;
    /// Nodes that are out but keep their place in data placement.
    std::vector<Member> leave;
    NodeId tie_breaker;
    /// Of the catalog that the epoch starts from.
    std::uint64_t catalog_hash = 0;
    bool serving = false;
    /// That of the catalog which the epoch starts from.
    Level level = kLevel1;
    /// In a forced record: how many changes of the epoch before its catalog has.
    std::uint64_t changes_kept = 0;

    [[nodiscard]] const Member* member(NodeId id) const { return find_member(members, id); }
    /// Whether this very run of the node is a member.
    [[nodiscard]] bool includes(const Member& run) const {
        const Member* found = member(run.id);
        return found != nullptr && found->start == run.start;
    }
};

/// How many failure domains can hold data.
std::size_t count_zones(std::span<const Member> nodes, std::string_view disk_class = {});

}  // namespace sheepfold
