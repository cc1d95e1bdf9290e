#pragma once

#include <map>

#include "storage/disks/shard_assigner.h"

namespace sheepfold::disks {

/// Watches the node's disks. It sets aside one that hangs or is far slower than its siblings, takes it back,
/// ends an unplug, and keeps what the node's beats say of its disks up to date.
class DiskMonitor {
public:
    struct Figures {
        /// For each of DiskSet::listed_slots.
        std::vector<std::pair<const Slot*, Disk::Status>> disks;
        /// With those that have gone since the start.
        replica::Counters counters;
        replica::Backlog backlog;
    };

    DiskMonitor(membership::Service& membership, DiskSet& disks, ShardAssigner& assigner);

    void start();
    Task<Figures> figures(bool with_backlog);
    /// Begins to move its shards away. It leaves the roster once they are safe elsewhere.
    Task<Result<>> unplug(Slot& slot);

private:
    /// How one disk has been doing.
    struct Record {
        unsigned strikes = 0;
        Instant set_aside_at = Instant::min();
        Instant held_out_until = Instant::min();
        /// The cluster could not do without it, and may find so again.
        Instant needed_until = Instant::min();
        Duration absent_for{};
    };

    void on_view();
    void tell_membership();
    Task<> watch();
    Task<> tend();
    void judge(Slot& slot, const Disk::Status& status, const Figures& all);
    void reconsider(Slot& slot, const Disk::Status& status);
    void report(const Figures& all);
    [[nodiscard]] bool is_awaited() const;
    void count_absence(Slot& slot);
    Task<> end_unplug(Slot& slot);
    Task<> retire_unplugged(Slot& slot);
    Task<> give_up(Slot& slot);

    membership::Service& membership_;
    DiskSet& disks_;
    ShardAssigner& assigner_;
    std::map<std::uint16_t, Record> records_;
    bool probing_ = false;
    Instant next_look_at_balance_ = Instant::min();
};

}  // namespace sheepfold::disks
