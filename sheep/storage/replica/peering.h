#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "control/catalog/catalog.h"
#include "control/membership/epoch_log.h"
#include "peering.pb.h"
#include "sheepfold/cluster/placement.h"
#include "storage/store/object_table.h"

/// The rules that say which data is current after a view change. They do no I/O.
namespace sheepfold::replica {

using membership::NodeSet;

/// One member's word on one shard.
struct Answer {
    const Member* node = nullptr;
    store::ShardState state;
};

struct ShardPlan {
    std::uint16_t bucket = 0;
    /// If any, the shard must wait for one of them.
    NodeSet awaited;
    /// If all holders of some epoch are lost: the first and the last epoch whose writes may be gone.
    std::optional<std::pair<Epoch, Epoch>> gap;
    /// Holders that have yet to record their activation.
    std::vector<const Member*> inactive;
    /// Those of them that must compare their objects with the truth.
    std::vector<const Member*> doubtful;
    /// One source for each different list of objects.
    std::vector<const Member*> sources;
    /// The longest of those lists.
    std::uint64_t objects = 0;
    unsigned whole_copies = 0;
    /// Members that are not holders and still keep something.
    std::vector<const Member*> strays;
};

/// For one class of shards in one serving epoch, all of whose members have answered.
class Peering {
public:
    Peering(const membership::EpochLog& log, Epoch epoch, const Redundancy& redundancy, catalog::Losses lost);

    /// `answers` leaves out the members that know nothing of the shard.
    /// What was written before `first_use` has been deleted, so nobody is awaited for it.
    ShardPlan plan(std::uint16_t bucket, const Holders& holders, std::span<const Answer> answers,
                   Epoch first_use = Epoch(1));
    struct Whereabouts {
        /// The latest holders that are absent; older ones are named once these are back or lost.
        NodeSet absent;
        bool any_lost = false;
    };
    /// Of the copies of an object that was written in `written`.
    Whereabouts whereabouts(std::uint16_t bucket, Epoch written);
    /// Those of `absent` that have ever held the shard.
    NodeSet keepers(std::uint16_t bucket, std::span<const Member> absent);

private:
    struct Attendance {
        bool any_present = false;
        bool any_lost = false;
        NodeSet absent;
    };

    Attendance attendance(std::uint16_t bucket, Epoch epoch);

    const membership::EpochLog& log_;
    Epoch epoch_;
    Redundancy redundancy_;
    catalog::Losses lost_;
    std::map<Epoch, Placement> placements_;
};

/// The absent nodes that may come back with a good copy of a block of the shard.
NodeSet absent_keepers(const membership::EpochLog& log, const catalog::Catalog& catalog, ShardId shard);

/// The highest version of each object wins. An object on which the sources differ is marked as disputed.
pb::Listing choose_winners(std::uint16_t bucket, std::span<const pb::Listing> sources);

/// What a holder must change to agree with the truth.
struct Correction {
    ObjectId object;
    /// None drops the object.
    Version winner;
    /// The holder needs the winner itself now, since few nodes may have it.
    bool fetch_now = false;
};

std::vector<Correction> find_corrections(const store::ObjectTable& table, ShardId shard,
                                         const pb::Listing& truth);

}  // namespace sheepfold::replica
