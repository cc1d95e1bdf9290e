#pragma once

#include <functional>
#include <vector>

#include "sim/random/disasters.h"
#include "sim/random/workload.h"

namespace sheepfold::sim {

/// Brings faults and orders on a cluster. Each run uses only some kinds, since a few kinds in depth reach
/// states that all of them at once would not.
class Faults {
public:
    enum class Scope : std::uint8_t { all, lossless, in_memory };

    Faults(Disasters::Parts parts, Disasters& disasters, Workload& workload, Scope scope);

    /// One fault, order or repair. Fails if a sheep has ended without a cause.
    Result<> strike();

private:
    using Kind = std::function<Result<>()>;

    template <typename Actor, typename Returned>
    static Kind kind_of(Actor& actor, Returned (Actor::*deed)());
    std::vector<Kind> harmless_in_memory();
    void draw_kinds_on_disk(bool lossless);
    void draw_kinds_for_disks();

    Machine& any() { return cluster_.pick_machine(); }
    Disk& any_disk(Machine& machine) { return *dice_.pick(machine.folders().mounts).second; }
    Crash any_crash() { return dice_.one_in(2) ? Crash::kill : Crash::power_cut; }

    void crash_one();
    void crash_and_restart();
    void crash_all();
    void strike_at_a_message();
    void change_address();
    void terminate();
    void pause();
    void slow_host();
    void isolate();
    void split();
    void cut_one_way();
    void drop_large_messages();
    void reset_connections();
    void stop_group_messaging();
    void stall_thread();
    void break_disk();
    void restart_with_disks_moved();
    void stall_disk();
    void slow_disk();
    void fail_sync();
    void fill_disk();
    void fill_store();
    void add_node();

    Cluster& cluster_;
    Dice& dice_;
    Images& images_;
    Repairs& repairs_;
    Commands& commands_;
    Losses& losses_;
    Disasters& disasters_;
    Workload& workload_;
    std::vector<Kind> kinds_;
    /// Those that take long, and strike only once or twice.
    std::vector<Kind> rare_kinds_;
};

}  // namespace sheepfold::sim
