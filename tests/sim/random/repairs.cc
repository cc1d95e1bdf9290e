#include "sim/random/repairs.h"

namespace sheepfold::sim {
namespace {

void speed_up(Machine& machine) {
    machine.host.set_lag({});
    machine.disk().drive.slowness = {};
    machine.disk().drive.recurring_stall = {};
}

}  // namespace

Result<> Repairs::check_exits() {
    for (const Machine& machine : cluster_.machines) {
        if (!verdict_ || !machine.exit() || *machine.exit() || may_exit_.contains(&machine)) continue;
        verdict_ =
            fail(Code::failed, "{} has ended: {}", machine.host.name(), machine.exit()->error().message);
    }
    return verdict_;
}

void Repairs::terminate(Machine& machine) {
    note_farewell();
    machine.terminate();
}

void Repairs::restart(Machine& machine) {
    if (machine.running()) return;
    (void)check_exits();
    machine.disk().drive.fail_next_sync = false;
    may_exit_.erase(&machine);
    machine.start();
}

void Repairs::repair_some() {
    if (!dice_.one_in(4)) cluster_.heal();
    for (Machine& machine : cluster_.machines) {
        if (dice_.one_in(4)) continue;
        restart(machine);
        cluster_.groups.set_hidden(machine.host, false);
        if (dice_.one_in(3)) speed_up(machine);
    }
}

Result<> Repairs::repair_all() {
    cluster_.fabric.set_tap(nullptr);
    cluster_.heal();
    Duration end = cluster_.world.now();
    for (Machine& machine : cluster_.machines) {
        machine.host.resume();
        speed_up(machine);
        machine.disk().drive.fail_next_sync = false;
        machine.disk().drive.free_bytes = UINT64_MAX;
        cluster_.groups.set_hidden(machine.host, false);
        end = std::max(end, machine.disk().drive.stalled_until);
    }
    // A sheep that is on its way out has to exit before it can be started again.
    for (end += farewells_ ? 4s : 500ms; cluster_.world.now() < end;) {
        cluster_.world.run_for(dice_.between(0ms, 400ms));
        for (Machine& machine : cluster_.machines) {
            if (!machine.shunned) restart(machine);
        }
    }
    return check_exits();
}

}  // namespace sheepfold::sim
