#include "sim/random/repairs.h"

#include "sim/checks/inventory.h"

namespace sheepfold::sim {
namespace {

void speed_up(Machine& machine) {
    machine.host.set_lag({});
    for (const auto& disk : machine.folders().all()) {
        disk->drive.slowness = {};
        disk->drive.recurring_stall = {};
    }
}

/// A sheep whose first disks are all broken does not start.
bool has_found_no_disk(const Machine& machine) {
    const std::string& cause = machine.exit()->error().message;
    const auto is_in_use = [](const disks::RosterEntry& entry) { return entry.is_in_use(); };
    return !machine.config.disks.empty() && std::ranges::none_of(roster_on(machine), is_in_use) &&
           (cause.contains("Input/output error") || cause.contains("none of the disks"));
}

/// An upgrade waits for no absent node that stores nothing, and its old sheep is then refused.
bool was_left_at_an_old_level(const Machine& machine) {
    if (machine.config.level == kHighestLevel || !machine.exit() || *machine.exit() ||
        !machine.exit()->error().message.contains("runs only level"))
        return false;
    const membership::RecordPointer last = last_membership(machine);
    return !last || last->member(*node_on(machine.disk()))->weight == 0;
}

/// Each goes to the first path that is free, which need not be the one that it had.
void mend_disks(Machine& machine) {
    SimFolders& folders = machine.folders();
    std::vector<disks::NamedDisk>& named = machine.config.disks;
    for (const auto& disk : folders.all()) {
        if (disk->is_destroyed) continue;
        disk->drive.broken = false;
        if (!folders.path_of(*disk).empty()) continue;
        const auto is_free = [&folders](const disks::NamedDisk& one) {
            return !folders.mounts.contains(one.path);
        };
        if (std::ranges::none_of(named, is_free))
            named.push_back({.path = fmt::format("/d{}", named.size())});
        const std::string& path = std::ranges::find_if(named, is_free)->path;
        machine.host.world().trace("a disk of {} is mounted at {}", machine.host.name(), path);
        folders.mounts[path] = disk.get();
    }
}

}  // namespace

Result<> Repairs::check_exits() {
    for (const Machine& machine : cluster_.machines) {
        if (!verdict_ || !machine.exit() || *machine.exit() || may_exit_.contains(&machine)) continue;
        if (has_found_no_disk(machine) || was_left_at_an_old_level(machine)) continue;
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
    if (was_left_at_an_old_level(machine)) machine.config.level = kHighestLevel;
    for (const auto& disk : machine.folders().all()) disk->drive.fail_next_sync = false;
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
        if (machine.config.disks.empty() || dice_.one_in(2)) continue;
        mend_disks(machine);
        if (dice_.one_in(2)) (void)plug_absent_disks(machine);
    }
}

Result<> Repairs::repair_all() {
    cluster_.fabric.set_tap(nullptr);
    cluster_.heal();
    Duration end = cluster_.world.now();
    for (Machine& machine : cluster_.machines) {
        machine.host.resume();
        speed_up(machine);
        mend_disks(machine);
        cluster_.groups.set_hidden(machine.host, false);
        for (const auto& disk : machine.folders().all()) {
            disk->drive.fail_next_sync = false;
            disk->drive.free_bytes = UINT64_MAX;
            end = std::max(end, disk->drive.stalled_until);
        }
    }
    // A sheep that is on its way out has to exit before it can be started again.
    for (end += farewells_ ? 4s : 500ms; cluster_.world.now() < end;) {
        cluster_.world.run_for(dice_.between(0ms, 400ms));
        for (Machine& machine : cluster_.machines) {
            if (!machine.shunned) restart(machine);
        }
    }
    // A sheep may have to wait for others before it answers.
    (void)cluster_.poll([this] { return plug_absent_disks(); }, 2s);
    return check_exits();
}

Result<> Repairs::plug_absent_disks(Machine& machine) {
    if (machine.config.disks.empty() || !machine.running() || machine.shunned) return {};
    const auto node = cluster_.admin.stat(machine.config.address);
    if (!node) return pass_on(node);
    Result<> outcome;
    for (const admin::pb::Disk& listed : node->disks()) {
        if (listed.state() != admin::pb::Disk::FAILED && listed.state() != admin::pb::Disk::MISSING) continue;
        for (const auto& [path, disk] : std::map(machine.folders().mounts)) {
            if (!disk->label || to_string(disk->label->disk.value) != listed.uuid()) continue;
            cluster_.world.trace("{} of {} is to be plugged in again", path, machine.host.name());
            auto plugged =
                cluster_.admin.order_disk(machine.config.address, wire::Method::disk_plug, path, 1s);
            if (!plugged) outcome = std::move(plugged);
        }
    }
    return outcome;
}

Result<> Repairs::restore_classes() {
    for (Machine& machine : cluster_.machines) {
        if (!machine.running()) continue;
        const disks::Roster roster = roster_on(machine);
        bool is_misfiled = false;
        for (const auto& [path, disk] : std::map(machine.folders().mounts)) {
            if (disk->disk_class.empty()) continue;
            if (disk->label) {
                const auto entry = std::ranges::find(roster, disk->label->disk, &disks::RosterEntry::id);
                is_misfiled |= entry == roster.end() || entry->disk_class != disk->disk_class;
            } else if (auto plugged =
                           cluster_.admin.order_disk(machine.config.address, wire::Method::disk_plug, path,
                                                     kTimeToServe, disk->disk_class);
                       !plugged) {
                return plugged;
            }
        }
        if (!is_misfiled) continue;
        machine.crash();
        restart(machine);
        if (auto calm = cluster_.await_calm(kTimeToCalm); !calm) return calm;
    }
    return cluster_.await_calm(kTimeToCalm);
}

Result<> Repairs::plug_absent_disks() {
    Result<> outcome;
    for (Machine& machine : cluster_.machines) {
        if (auto plugged = plug_absent_disks(machine); !plugged) outcome = std::move(plugged);
    }
    return outcome;
}

}  // namespace sheepfold::sim
