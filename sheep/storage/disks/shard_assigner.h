#pragma once

#include "control/membership/service.h"
#include "storage/disks/disk_set.h"
#include "storage/disks/shard_router.h"

namespace sheepfold::disks {

/// Gives each shard that the node holds a disk, at the start of every epoch. A shard that gets another disk
/// than it had moves there as it would to another node: by peering, recovery, and a purge of the old copy.
class ShardAssigner {
public:
    struct Lane {
        Thread* thread = nullptr;
        ShardRouter* router = nullptr;
    };

    ShardAssigner(membership::Service& membership, DiskSet& disks, std::vector<Lane> lanes,
                  std::uint64_t memory_capacity);

    /// Runs for as long as the node.
    Task<> run();
    /// Waits a little for the shards of the latest epoch to be assigned. Code::retry if they are not.
    Task<Result<HomesPointer>> homes();
    /// Null unless all pools have been assigned in the epoch that serves.
    [[nodiscard]] HomesPointer current() const;
    /// Whether a shard on that disk has no other holder.
    [[nodiscard]] bool has_only_copy(const Disk& disk) const { return only_copies_.contains(disk.number); }
    /// Whether another epoch would empty a draining disk, or move enough to even the disks out.
    Task<bool> wants_to_reassign();

private:
    struct DiskSurvey {
        std::vector<Slot*> slots;
        std::vector<Disk*> disks;
        std::vector<Contents> contents;
    };

    [[nodiscard]] bool agrees_with(const EpochRecord& record) const;
    Task<Result<DiskSurvey>> look_at_disks(bool sync);
    Task<Result<>> assign(membership::RecordPointer record);
    [[nodiscard]] bool may_move(ShardId shard) const;
    [[nodiscard]] DiskPlan plan(std::span<const ShardId> shards, const DiskSurvey& survey) const;
    void learn_pools(const EpochRecord& record, Homes& homes, std::vector<ShardId>& held);
    static void fill_assignments(const DiskSurvey& survey, Homes& homes);

    membership::Service& membership_;
    DiskSet& disks_;
    std::vector<Lane> lanes_;
    std::uint64_t memory_capacity_;
    Condition changed_;
    HomesPointer homes_;
    /// Of that epoch: the shards with a holder too few, whose old copies stay, those with only one, and their
    /// disks.
    std::set<ShardId> short_of_holders_;
    std::set<ShardId> unshared_;
    std::set<std::uint16_t> only_copies_;
};

}  // namespace sheepfold::disks
