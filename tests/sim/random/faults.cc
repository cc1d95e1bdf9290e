#include "sim/random/faults.h"

#include <array>

#include "sim/cluster/narrator.h"

namespace sheepfold::sim {
namespace {

constexpr std::size_t kMaxMachines = 9;

}  // namespace

template <typename Actor, typename Returned>
Faults::Kind Faults::kind_of(Actor& actor, Returned (Actor::*deed)()) {
    return [&actor, deed]() -> Result<> {
        if constexpr (std::is_void_v<Returned>) {
            (actor.*deed)();
            return {};
        } else {
            return (actor.*deed)();
        }
    };
}

Faults::Faults(Disasters::Parts parts, Disasters& disasters, Workload& workload, Scope scope)
    : cluster_(parts.cluster),
      dice_(parts.cluster.world.dice()),
      images_(parts.images),
      repairs_(parts.repairs),
      commands_(parts.commands),
      losses_(parts.losses),
      disasters_(disasters),
      workload_(workload) {
    if (dice_.one_in(24)) rare_kinds_.push_back(kind_of(disasters_, &Disasters::erase));
    if (scope != Scope::in_memory) {
        draw_kinds_on_disk(scope == Scope::lossless);
        return;
    }
    const std::vector<Kind> all = harmless_in_memory();
    kinds_.push_back(kind_of(*this, dice_.one_in(2) ? &Faults::isolate : &Faults::split));
    for (int count = dice_.between(1, 4); count > 0; --count) kinds_.push_back(dice_.pick(all));
    rare_kinds_.insert(rare_kinds_.end(), 2, kind_of(disasters_, &Disasters::restart_some));
}

/// Those that end no process.
std::vector<Faults::Kind> Faults::harmless_in_memory() {
    std::vector<Kind> all{kind_of(images_, &Images::replace_a_vdi)};
    for (const auto fault : {&Faults::pause, &Faults::slow_host, &Faults::stall_thread, &Faults::isolate,
                             &Faults::split, &Faults::cut_one_way, &Faults::drop_large_messages,
                             &Faults::reset_connections, &Faults::stop_group_messaging})
        all.push_back(kind_of(*this, fault));
    for (const auto order : {&Commands::change_a_setting, &Commands::scrub, &Commands::check})
        all.push_back(kind_of(commands_, order));
    return all;
}

void Faults::draw_kinds_on_disk(bool lossless) {
    std::vector<Kind> all = harmless_in_memory();
    for (const auto fault :
         {&Faults::crash_one, &Faults::crash_and_restart, &Faults::strike_at_a_message, &Faults::crash_all,
          &Faults::terminate, &Faults::stall_disk, &Faults::slow_disk, &Faults::fail_sync, &Faults::fill_disk,
          &Faults::add_node, &Faults::change_address})
        all.push_back(kind_of(*this, fault));
    for (const auto order :
         {&Commands::drain_or_cancel, &Commands::kill_node, &Commands::shut_down, &Commands::hurry_recovery})
        all.push_back(kind_of(commands_, order));
    constexpr std::array kUpheavals{&Faults::crash_and_restart, &Faults::strike_at_a_message,
                                    &Faults::isolate, &Faults::split};
    kinds_.assign(2, kind_of(*this, dice_.pick(kUpheavals)));
    for (int count = dice_.between(1, 6); count > 0; --count) kinds_.push_back(dice_.pick(all));

    const auto is_old = [](const Machine& machine) { return machine.config.level < kHighestLevel; };
    if (std::ranges::any_of(cluster_.machines, is_old) && !dice_.one_in(4))
        kinds_.push_back(kind_of(commands_, &Commands::upgrade));
    const auto has_disks = [](const Machine& machine) { return !machine.config.disks.empty(); };
    if (std::ranges::any_of(cluster_.machines, has_disks) || dice_.one_in(8)) draw_kinds_for_disks();
    if (lossless) return rare_kinds_.clear();
    if (dice_.one_in(4)) kinds_.push_back(kind_of(disasters_, &Disasters::rot));
    if (dice_.one_in(6)) {
        rare_kinds_.insert(rare_kinds_.end(), dice_.between(1U, 3U),
                           kind_of(disasters_, &Disasters::lose_a_node));
        kinds_.push_back(kind_of(disasters_, &Disasters::declare_losses));
    }
    if (dice_.one_in(10)) rare_kinds_.push_back(kind_of(disasters_, &Disasters::force_recovery));
    if (dice_.one_in(16)) rare_kinds_.push_back(kind_of(disasters_, &Disasters::replace_a_node));
    if (dice_.one_in(24)) rare_kinds_.push_back(kind_of(disasters_, &Disasters::retire_a_node));
    if (dice_.one_in(24)) rare_kinds_.push_back(kind_of(*this, &Faults::fill_store));
}

void Faults::draw_kinds_for_disks() {
    const std::vector<Kind> all{kind_of(*this, &Faults::break_disk),
                                kind_of(*this, &Faults::break_disk),
                                kind_of(*this, &Faults::restart_with_disks_moved),
                                kind_of(*this, &Faults::stall_disk),
                                kind_of(commands_, &Commands::plug_a_disk),
                                kind_of(commands_, &Commands::unplug_a_disk)};
    for (int count = dice_.between(2, 5); count > 0; --count) kinds_.push_back(dice_.pick(all));
    if (!dice_.one_in(3)) return;
    rare_kinds_.insert(rare_kinds_.end(), dice_.between(1U, 3U),
                       kind_of(disasters_, &Disasters::lose_a_disk));
    kinds_.push_back(kind_of(disasters_, &Disasters::declare_losses));
}

Result<> Faults::strike() {
    if (auto explained = repairs_.check_exits(); !explained) return explained;
    losses_.note_epochs();
    if (auto assessed = disasters_.reassess(); !assessed) return assessed;
    if (!rare_kinds_.empty() && dice_.one_in(6)) {
        std::swap(dice_.pick(rare_kinds_), rare_kinds_.back());
        const Kind kind = std::move(rare_kinds_.back());
        rare_kinds_.pop_back();
        return kind();
    }
    if (!dice_.one_in(3)) return dice_.pick(kinds_)();
    repairs_.repair_some();
    return {};
}

void Faults::crash_one() {
    any().crash(any_crash());
}

void Faults::crash_and_restart() {
    Machine& machine = any();
    machine.crash(any_crash());
    repairs_.restart(machine);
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
    repairs_.restart(machine);
}

void Faults::terminate() {
    repairs_.terminate(any());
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

void Faults::slow_host() {
    Host& host = any().host;
    const Duration lag = dice_.between(1ms, dice_.one_in(2) ? 20ms : 300ms);
    cluster_.world.trace("{} lags by {} ms", host.name(), lag / 1ms);
    host.set_lag(lag);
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

void Faults::drop_large_messages() {
    const Host& port = any().host;
    const bool all = dice_.one_in(2);
    for (const Machine& other : cluster_.machines) {
        if (&other.host == &port || (!all && dice_.one_in(2))) continue;
        cluster_.world.trace("the link between {} and {} drops large messages", port.name(),
                             other.host.name());
        cluster_.fabric.narrow(other.host, port);
        if (all || dice_.one_in(2)) cluster_.fabric.narrow(port, other.host);
    }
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

void Faults::stall_thread() {
    Host& host = any().host;
    host.stall_thread(dice_.below(host.threads()), dice_.between(1ms, dice_.one_in(2) ? 100ms : 4000ms));
}

void Faults::break_disk() {
    Machine& machine = any();
    const auto& [path, disk] = dice_.pick(machine.folders().mounts);
    if (disk == &machine.disk()) return;
    cluster_.world.trace("{} of {} breaks", path, machine.host.name());
    disk->drive.broken = true;
}

/// Some are not mounted, and others are where another was.
void Faults::restart_with_disks_moved() {
    Machine& machine = any();
    if (machine.config.disks.empty()) return;
    machine.crash(any_crash());
    std::map<std::string, Disk*>& mounts = machine.folders().mounts;
    for (const disks::NamedDisk& named : machine.config.disks) {
        const std::string& other = dice_.pick(machine.config.disks).path;
        cluster_.world.trace("{} and {} of {} change places", named.path, other, machine.host.name());
        std::swap(mounts[named.path], mounts[other]);
    }
    if (const std::string& path = dice_.pick(machine.config.disks).path; dice_.one_in(2)) {
        cluster_.world.trace("{} of {} is not mounted", path, machine.host.name());
        mounts.erase(path);
    }
    std::erase_if(mounts, [](const auto& mount) { return mount.second == nullptr; });
    repairs_.restart(machine);
}

void Faults::stall_disk() {
    Machine& machine = any();
    Disk& disk = any_disk(machine);
    cluster_.world.trace("{} of {} stalls", machine.folders().path_of(disk), machine.host.name());
    // What an earlier stall holds up stays held up.
    Duration& until = disk.drive.stalled_until;
    until = std::max(until, cluster_.world.now() + dice_.between(10ms, dice_.one_in(4) ? 15s : 2s));
}

void Faults::slow_disk() {
    Machine& machine = any();
    Disk& disk = any_disk(machine);
    cluster_.world.trace("{} of {} turns slow", machine.folders().path_of(disk), machine.host.name());
    if (dice_.one_in(2)) {
        disk.drive.recurring_stall = dice_.between(200ms, 2s);
    } else {
        disk.drive.slowness = dice_.between(10ms, 300ms);
    }
}

void Faults::fail_sync() {
    Machine& machine = any();
    Disk& disk = any_disk(machine);
    disk.drive.fail_next_sync = true;
    if (&disk == &machine.disk()) repairs_.expect_exit(machine);
}

void Faults::fill_disk() {
    Machine& machine = any();
    Disk& disk = any_disk(machine);
    // A new store does not start on a full disk.
    if (disk.data.size() == 0) return;
    cluster_.world.trace("the file system of {} of {} is full", machine.folders().path_of(disk),
                         machine.host.name());
    disk.drive.free_bytes = 0;
    workload_.tolerate(Code::full);
    disasters_.note_ballast();
    workload_.add_ballast();
}

void Faults::fill_store() {
    workload_.tolerate(Code::full);
    disasters_.note_ballast();
    workload_.fill_a_store();
}

void Faults::add_node() {
    if (cluster_.machines.size() >= kMaxMachines) return;
    Machine& machine = cluster_.add_machine();
    machine.config.cache_bytes = cluster_.machines.front().config.cache_bytes;
    machine.config.buckets = cluster_.machines.front().config.buckets;
    machine.start();
}

}  // namespace sheepfold::sim
