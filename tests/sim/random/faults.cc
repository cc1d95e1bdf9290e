#include "sim/random/faults.h"

#include <array>

#include "sim/cluster/narrator.h"

namespace sheepfold::sim {
namespace {

constexpr std::size_t kMaxMachines = 9;

std::size_t count_storing_zones(const Cluster& cluster) {
    std::set<Zone> zones;
    for (const Machine& machine : cluster.machines) {
        if (!machine.config.gateway) zones.insert(machine.config.zone);
    }
    return zones.size();
}

}  // namespace

Faults::Faults(Cluster& cluster, Workload& workload, HistoryCheck& history, const admin::pb::Format& format)
    : cluster_(cluster), dice_(cluster.world.dice()), workload_(workload), history_(history) {
    std::vector<Fault> all{&Faults::crash_one,     &Faults::crash_and_restart, &Faults::strike_at_a_message,
                           &Faults::crash_all,     &Faults::terminate,         &Faults::shut_down,
                           &Faults::pause,         &Faults::isolate,           &Faults::split,
                           &Faults::cut_one_way,   &Faults::reset_connections, &Faults::stop_group_messaging,
                           &Faults::stall_disk,    &Faults::fail_sync,         &Faults::fill_disk,
                           &Faults::replace_a_vdi, &Faults::add_node,          &Faults::change_address};
    // Each of these destroys a copy, so a run has only one of them, and only where another copy must exist.
    if (dice_.one_in(2)) {
        if (format.min_copies() >= 2) all.push_back(&Faults::rot);
    } else if (format.copies() >= 2 && count_storing_zones(cluster) >= 3) {
        all.push_back(&Faults::replace_disk);
    }
    constexpr std::array kUpheavals{&Faults::crash_and_restart, &Faults::strike_at_a_message,
                                    &Faults::isolate, &Faults::split};
    kinds_.assign(2, dice_.pick(kUpheavals));
    for (int count = dice_.between(1, 6); count > 0; --count) kinds_.push_back(dice_.pick(all));
}

Result<> Faults::strike() {
    if (auto explained = check_exits(); !explained) return explained;
    rot_.spare_last_copies();
    (this->*(dice_.one_in(3) ? &Faults::repair : dice_.pick(kinds_)))();
    return verdict_;
}

Result<> Faults::check_exits() {
    for (const Machine& machine : cluster_.machines) {
        if (!machine.exit() || *machine.exit() || sync_failed_.contains(&machine)) continue;
        return fail(Code::failed, "{} has ended: {}", machine.host.name(), machine.exit()->error().message);
    }
    return {};
}

void Faults::restart(Machine& machine) {
    if (machine.running()) return;
    if (auto explained = check_exits(); !explained) verdict_ = explained;
    machine.disk().drive.fail_next_sync = false;
    sync_failed_.erase(&machine);
    machine.start();
}

void Faults::repair() {
    if (!dice_.one_in(4)) cluster_.heal();
    for (Machine& machine : cluster_.machines) {
        if (dice_.one_in(4)) continue;
        restart(machine);
        cluster_.groups.set_hidden(machine.host, false);
    }
}

Result<> Faults::repair_all() {
    rot_.spare_last_copies();
    cluster_.fabric.set_tap(nullptr);
    cluster_.heal();
    Duration end = cluster_.world.now();
    for (Machine& machine : cluster_.machines) {
        machine.host.resume();
        machine.disk().drive.fail_next_sync = false;
        machine.disk().drive.free_bytes = UINT64_MAX;
        cluster_.groups.set_hidden(machine.host, false);
        end = std::max(end, machine.disk().drive.stalled_until);
    }
    // A sheep that is on its way out has to exit before it can be started again.
    for (end += 4s; cluster_.world.now() < end;) {
        cluster_.world.run_for(dice_.between(0ms, 400ms));
        for (Machine& machine : cluster_.machines) restart(machine);
    }
    return verdict_;
}

void Faults::crash_one() {
    any().crash(any_crash());
}

void Faults::crash_and_restart() {
    Machine& machine = any();
    machine.crash(any_crash());
    restart(machine);
}

void Faults::crash_all() {
    for (Machine& machine : cluster_.machines) {
        machine.crash(any_crash());
        cluster_.world.run_for(dice_.between(0s, dice_.one_in(2) ? 1ms : 300ms));
    }
}

/// Counts only messages that do something, so that it often falls into a view change or peering.
void Faults::strike_at_a_message() {
    const auto service = static_cast<wire::Service>(dice_.between(1, 3));
    cluster_.fabric.set_tap([this, service, left = dice_.between(1, 30)](const Frame& frame) mutable {
        if (wire::service_of(frame.header.method) != service || is_heartbeat(frame) || --left > 0)
            return Verdict::deliver;
        cluster_.fabric.set_tap(nullptr);
        for (std::size_t number = 0; number < cluster_.machines.size(); ++number) {
            Machine& machine = cluster_.machines[number];
            const bool involved = &machine.host == &frame.from || &machine.host == &frame.to;
            if (!dice_.one_in(involved ? 2 : 8)) continue;
            dice_.one_in(3) ? cluster_.isolate(number) : machine.crash(any_crash());
        }
        return Verdict::deliver;
    });
    if (service != wire::Service::data) crash_and_restart();
}

void Faults::change_address() {
    Machine& machine = any();
    machine.crash(any_crash());
    machine.config.address.port += 100;
    restart(machine);
}

void Faults::terminate() {
    any().terminate();
}

void Faults::shut_down() {
    cluster_.world.trace("the operator shuts the cluster down");
    (void)cluster_.admin.call(any().config.address, wire::Method::cluster_shutdown, {}, 1s);
}

void Faults::pause() {
    Host& host = any().host;
    cluster_.world.trace("{} is paused", host.name());
    host.pause();
    cluster_.world.after(dice_.between(10ms, 4s), [this, &host] {
        cluster_.world.trace("{} goes on", host.name());
        host.resume();
    });
}

void Faults::isolate() {
    if (dice_.one_in(2)) cluster_.heal();
    cluster_.isolate(dice_.below(cluster_.machines.size()));
}

void Faults::split() {
    if (dice_.one_in(2)) cluster_.heal();
    const std::uint64_t sides = dice_.next();
    for (std::size_t from = 0; from < cluster_.machines.size(); ++from) {
        for (std::size_t to = 0; to < cluster_.machines.size(); ++to) {
            if (((sides >> from ^ sides >> to) & 1U) != 0) cluster_.cut(from, to);
        }
    }
}

void Faults::cut_one_way() {
    const std::size_t from = dice_.below(cluster_.machines.size());
    const std::size_t to = dice_.below(cluster_.machines.size());
    if (from != to) cluster_.cut(from, to);
}

void Faults::reset_connections() {
    const Host& one = any().host;
    for (const Machine& other : cluster_.machines) {
        if (dice_.one_in(2)) continue;
        cluster_.world.trace("connections between {} and {} are reset", one.name(), other.host.name());
        cluster_.fabric.reset_connections(one, other.host);
    }
}

void Faults::stop_group_messaging() {
    const Host& host = any().host;
    cluster_.world.trace("group messaging stops on {}", host.name());
    cluster_.groups.set_hidden(host, true);
}

void Faults::stall_disk() {
    Machine& machine = any();
    cluster_.world.trace("the disk of {} stalls", machine.host.name());
    machine.disk().drive.stalled_until =
        cluster_.world.now() + dice_.between(10ms, dice_.one_in(4) ? 15s : 2s);
}

void Faults::fail_sync() {
    Machine& machine = any();
    machine.disk().drive.fail_next_sync = true;
    sync_failed_.insert(&machine);
}

void Faults::fill_disk() {
    Machine& machine = any();
    // A new store does not start on a full disk.
    if (machine.disk().data.size() == 0) return;
    cluster_.world.trace("the file system of {} is full", machine.host.name());
    machine.disk().drive.free_bytes = 0;
    workload_.tolerate(Code::full);
    workload_.add_ballast();
}

void Faults::add_node() {
    if (cluster_.machines.size() < kMaxMachines) cluster_.add_machine().start();
}

/// As a careful operator does it: in a healthy cluster, and waiting for the copies afterwards.
void Faults::replace_disk() {
    if (verdict_ = repair_all(); verdict_) verdict_ = cluster_.await_calm(kTimeToCalm);
    Machine& machine = any();
    if (verdict_) verdict_ = history_.look_at(machine.disk());
    if (!verdict_) return;
    machine.crash();
    machine.wipe();
    machine.start();
    verdict_ = cluster_.await_calm(kTimeToCalm);
}

}  // namespace sheepfold::sim
