#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "peering.pb.h"
#include "protocol/holder_history.h"
#include "sheepfold/cluster/placement.h"
#include "storage/store/object_table.h"

/// The rules that say which data is current after a view change. They do no I/O.
namespace sheepfold::replica {

using membership::NodeSet;

/// One node in one shard of a group.
struct Seat {
    const Member* node = nullptr;
    std::uint16_t bucket = 0;

    bool operator==(const Seat&) const = default;
};

/// One member's word on one shard.
struct Answer {
    Seat seat;
    /// On the disk that has activated it last.
    store::ShardState state;
    /// On the disk that is to have it in this epoch, if that is another.
    std::optional<store::ShardState> home;
    /// It is a holder, and has something of the shard on other disks too.
    bool has_leftovers = false;

    [[nodiscard]] store::ShardState at_home() const { return home.value_or(state); }
};

/// The shards of a group have the same objects and versions, and are peered as one.
struct ShardPlan {
    /// The first of the group.
    std::uint16_t bucket = 0;
    /// If any, the shard must wait for one of them.
    NodeSet awaited;
    /// If all holders of some epoch are lost: the first and the last epoch whose writes may be gone.
    std::optional<std::pair<Epoch, Epoch>> gap;
    /// Holders that have yet to record their activation.
    std::vector<Seat> inactive;
    /// Those of them that must compare their objects with the truth.
    std::vector<Seat> doubtful;
    /// One source for each different list of objects. If those of fragments differ, all of them.
    std::vector<Seat> sources;
    /// In which they were last activated.
    Epoch newest;
    /// The longest of those lists.
    std::uint64_t objects = 0;
    unsigned whole_copies = 0;
    /// Members that keep something which they do not serve.
    std::vector<Seat> strays;
};

/// For a group about which all members have answered. `answers` leaves out those that know nothing of it.
/// What was written before `first_use` has been deleted, so nobody is awaited for it.
ShardPlan plan_shard(protocol::HolderHistory& history, std::uint16_t bucket, std::span<const Seat> holders,
                     std::span<const Answer> answers, Epoch first_use = Epoch(1));

/// The highest version of each object wins. It is disputed if more than `may_lack` sources lack it.
pb::Listing choose_winners(std::uint16_t bucket, std::span<const pb::Listing> sources, unsigned may_lack);
/// For fragments. A generation counts only once every holder has it, so one that too many holders of its own
/// epoch lack to decode it never did, and is undone. Fewer may have lost it to damage.
void undo_unfinished_generations(pb::Listing& truth, Epoch newest);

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
