#pragma once

#include <set>

#include "sim/cluster/cluster.h"

namespace sheepfold::sim {

/// Once the faults are over: how soon clients are served, and how soon all nodes are members with full
/// copies.
inline constexpr Duration kTimeToServe = 15s;
inline constexpr Duration kTimeToCalm = 5min;

/// Undoes faults of hosts, disks and links. It leaves shunned machines down.
class Repairs {
public:
    explicit Repairs(Cluster& cluster) : cluster_(cluster), dice_(cluster.world.dice()) {}

    /// Fails if a sheep has ended without a cause, now or before it was restarted.
    Result<> check_exits();
    /// Its sheep has a cause to end.
    void expect_exit(const Machine& machine) {
        may_exit_.insert(&machine);
        farewells_ = true;
    }
    void expect_no_exit(const Machine& machine) { may_exit_.erase(&machine); }
    /// Some sheep is told to stop, which it may do much later.
    void note_farewell() { farewells_ = true; }
    void terminate(Machine& machine);
    void restart(Machine& machine);
    void repair_some();
    Result<> repair_all();
    /// Has the running sheep take back the disks that it does without. Fails while one of them could be, and
    /// is not.
    Result<> plug_absent_disks();
    /// Sees to the disks that were out of reach, or elsewhere, when their class was first named.
    Result<> restore_classes();

private:
    Result<> plug_absent_disks(Machine& machine);

    Cluster& cluster_;
    Dice& dice_;
    std::set<const Machine*> may_exit_;
    bool farewells_ = false;
    Result<> verdict_;
};

}  // namespace sheepfold::sim
