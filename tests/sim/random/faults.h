#pragma once

#include <cstddef>
#include <set>
#include <vector>

#include "sim/checks/history.h"
#include "sim/random/rot.h"
#include "sim/random/workload.h"

namespace sheepfold::sim {

/// P6, once the faults are over: how soon clients are served, and how soon all nodes are members with full
/// copies.
inline constexpr Duration kTimeToServe = 15s;
inline constexpr Duration kTimeToCalm = 5min;

/// Brings faults on a cluster, never more than its promises cover. Each run uses only some kinds, since a few
/// kinds in depth reach states that all of them at once would not.
class Faults {
public:
    Faults(Cluster& cluster, Workload& workload, HistoryCheck& history, const admin::pb::Format& format);

    /// One fault or repair. Fails if a sheep has ended without a cause.
    Result<> strike();
    /// Undoes every fault, and starts every sheep that is down.
    Result<> repair_all();
    [[nodiscard]] std::size_t rotted() const { return rot_.count(); }

private:
    using Fault = void (Faults::*)();

    Machine& any() { return dice_.pick(cluster_.machines); }
    Crash any_crash() { return dice_.one_in(2) ? Crash::kill : Crash::power_cut; }
    void restart(Machine& machine);
    Result<> check_exits();
    void repair();

    void crash_one();
    void crash_and_restart();
    void crash_all();
    void strike_at_a_message();
    void change_address();
    void terminate();
    void shut_down();
    void pause();
    void isolate();
    void split();
    void cut_one_way();
    void reset_connections();
    void stop_group_messaging();
    void stall_disk();
    void fail_sync();
    void fill_disk();
    void rot() { rot_.spread(); }
    void replace_a_vdi() { workload_.images().replace_a_vdi(); }
    void add_node();
    void replace_disk();

    Cluster& cluster_;
    Dice& dice_;
    Workload& workload_;
    HistoryCheck& history_;
    std::vector<Fault> kinds_;
    std::set<const Machine*> sync_failed_;
    Rot rot_{cluster_};
    Result<> verdict_;
};

}  // namespace sheepfold::sim
