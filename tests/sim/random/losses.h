#pragma once

#include <set>
#include <vector>

#include "sim/checks/exposure.h"
#include "sim/checks/history.h"
#include "sim/cluster/cluster.h"
#include "sim/random/ledger.h"

namespace sheepfold::sim {

/// Destroys copies, and tells the ledger which blocks may be lost by that.
class Losses {
public:
    Losses(Cluster& cluster, Ledger& ledger, HistoryCheck& history)
        : cluster_(cluster), ledger_(ledger), history_(history) {}

    /// Flips bits in blocks that are in use, on one node or several, last copies included.
    Result<> rot();
    /// Ends the sheep and wipes its disks. Returns the node that it was, if it ever had an epoch log.
    Result<std::optional<NodeId>> destroy(Machine& machine);
    /// Breaks and unmounts one disk for good.
    Result<> destroy(Machine& machine, Disk& disk);
    /// Notes what may be lost as things stand.
    Result<> assess();

    /// Call it before each fault.
    void note_epochs();
    /// A position at which no disk had that epoch yet. None if none has it even now.
    [[nodiscard]] std::optional<Position> time_before(Epoch epoch) const;
    void fork_after(Epoch epoch);

    [[nodiscard]] const std::set<NodeId>& destroyed() const { return destroyed_; }

    [[nodiscard]] std::size_t rotted() const { return rotted_; }
    [[nodiscard]] bool has_noted_a_gap() const { return has_noted_a_gap_; }

private:
    struct Survey {
        /// One for each disk.
        std::vector<Inventory> inventories;
        std::vector<Machine*> machines;
        /// The longest log.
        std::vector<membership::RecordPointer> records;
    };

    Result<Survey> survey();
    Exposure exposure_of(const Survey& survey) const;
    void note_roster(const Machine& machine);
    void rot_a_block(Survey& survey);
    void note_gaps(const Survey& survey, const Exposure& exposure);
    void note_rot(const Survey& survey, const Exposure& exposure);

    Cluster& cluster_;
    Ledger& ledger_;
    HistoryCheck& history_;
    std::set<NodeId> destroyed_;
    std::set<DiskId> destroyed_disks_;
    std::map<DiskId, std::pair<NodeId, AbsentDisk>> last_listed_;
    std::size_t rotted_ = 0;
    bool has_noted_a_gap_ = false;
    /// The highest epoch on any disk, now and at earlier positions.
    Epoch highest_;
    std::map<Position, Epoch> highest_at_;
};

}  // namespace sheepfold::sim
