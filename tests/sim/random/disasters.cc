#include "sim/random/disasters.h"
#include "sheepfold/health/findings.h"

namespace sheepfold::sim {
namespace {

/// Long enough for nodes that have just been started or reconnected to meet.
constexpr Duration kTimeToMeet = 3s;
constexpr std::uint64_t kRoomyStoreBytes = 16 * kMinStoreBytes;

std::uint64_t generation_of(const Machine& machine) {
    const auto records = records_on(machine.disk());
    return records.empty() ? 0 : records.back()->generation;
}

std::size_t count_storing_zones(const Cluster& cluster) {
    std::set<Zone> zones;
    for (const Machine& machine : cluster.machines) {
        if (!machine.config.gateway) zones.insert(machine.config.zone);
    }
    return zones.size();
}

}  // namespace

Disasters::Disasters(Parts parts, admin::pb::Format format)
    : cluster_(parts.cluster),
      dice_(parts.cluster.world.dice()),
      ledger_(parts.ledger),
      images_(parts.images),
      repairs_(parts.repairs),
      commands_(parts.commands),
      losses_(parts.losses),
      format_(std::move(format)) {}

Result<> Disasters::rot() {
    return marks_losses() ? losses_.rot() : Result<>();
}

Result<> Disasters::destroy(Machine& machine) {
    const auto node = losses_.destroy(machine);
    if (!node) return pass_on(node);
    may_have_broken_stripes_ = cluster_.has_codes;
    std::erase_if(undeclared_disks_, [&machine](const auto& disk) { return disk.second == &machine; });
    // With a gap in a shard, the status may name nodes that were retired or replaced earlier.
    if (*node) undeclared_ = losses_.destroyed();
    return {};
}

Result<> Disasters::lose_a_node() {
    Machine& victim = cluster_.pick_machine();
    const auto can_carry_on = [&victim](const Machine& other) {
        return &other != &victim && last_membership(other);
    };
    if (!marks_losses() || std::ranges::none_of(cluster_.machines, can_carry_on)) return {};
    return destroy(victim);
}

Result<> Disasters::lose_a_disk() {
    Machine& machine = cluster_.pick_machine();
    Disk& disk = *dice_.pick(machine.folders().mounts).second;
    if (!disk.label || !last_membership(machine)) return {};
    may_have_broken_stripes_ = cluster_.has_codes;
    undeclared_disks_[disk.label->disk] = &machine;
    undeclared_ = losses_.destroyed();

    if (dice_.one_in(4)) machine.crash(Crash::power_cut);
    return losses_.destroy(machine, disk);
}

Result<> Disasters::declare_disks_lost() {
    for (const auto& [id, machine] : std::map(undeclared_disks_)) {
        if (!machine->started() || machine->shunned) continue;
        const disks::Roster roster = roster_on(*machine);
        const auto entry = std::ranges::find(roster, id, &disks::RosterEntry::id);
        const Address sheep = machine->config.address;
        if (entry != roster.end() && entry->is_in_use()) {
            if (!entry->absent_after) continue;
            if (auto assessed = losses_.assess(); !assessed) return assessed;
            cluster_.world.trace("{} of {} is to be declared lost", entry->path, machine->host.name());
            if (!cluster_.admin.order_disk(sheep, wire::Method::disk_lost, to_string(id.value), 1s)) continue;
        }
        undeclared_disks_.erase(id);
        const auto& all = machine->folders().all();
        const auto old = std::ranges::find_if(
            all, [gone = id](const auto& disk) { return disk->label && disk->label->disk == gone; });
        const std::string disk_class = old == all.end() ? "" : (*old)->disk_class;
        machine->add_disk(kMinStoreBytes, disk_class);
        if (cluster_.admin.order_disk(sheep, wire::Method::disk_plug, machine->config.disks.back().path, 1s,
                                      disk_class))
            continue;
        machine->crash();
        repairs_.restart(*machine);
    }
    return {};
}

Result<> Disasters::declare_losses() {
    if (auto declared = declare_disks_lost(); !declared) return declared;
    for (const NodeId node : std::set(undeclared_)) {
        if (auto assessed = losses_.assess(); !assessed) return assessed;
        cluster_.world.trace("{} is to be declared lost", to_string(node.value));
        const wire::Reply reply =
            cluster_.admin.call(cluster_.pick_machine().config.address, wire::Method::node_lost,
                                node_ref(node).SerializeAsString(), 1s);
        if (reply || reply.error().code == Code::missing) undeclared_.erase(node);
    }
    has_an_order_out_ = !undeclared_.empty();
    return {};
}

Result<> Disasters::reassess() {
    return has_an_order_out_ ? losses_.assess() : Result<>();
}

/// All that is to take part runs by now.
Result<> Disasters::force_if_needed() {
    admin::pb::Recover request;
    request.set_force(true);
    request.set_dry_run(true);
    const auto has_no_quorum = [&](const Machine& machine) {
        if (machine.shunned || !last_membership(machine)) return true;
        const auto recovery = wire::parse_reply<admin::pb::Recovery>(cluster_.admin.call(
            machine.config.address, wire::Method::cluster_recover, request.SerializeAsString(), 1s));
        return recovery && recovery->forced();
    };
    if (!std::ranges::all_of(cluster_.machines, has_no_quorum)) return {};
    cluster_.world.run_for(kTimeToMeet);
    if (!std::ranges::all_of(cluster_.machines, has_no_quorum)) return {};
    while (true) {
        if (Machine& machine = cluster_.pick_machine(); last_membership(machine)) return force(machine);
    }
}

Result<> Disasters::force(Machine& through) {
    losses_.note_epochs();
    Epoch last_heard_of;
    Epoch last_taken_part_in;
    for (const Machine& machine : cluster_.machines) {
        if (machine.shunned) continue;
        last_heard_of = std::max(last_heard_of, Epoch(records_on(machine.disk()).size()));
        if (const auto record = last_membership(machine))
            last_taken_part_in = std::max(last_taken_part_in, record->number);
    }
    Ledger::Reset* reset = nullptr;
    if (const auto since = losses_.time_before(last_taken_part_in.next())) {
        images_.doubt_after(*since);
        reset = &ledger_.begin_reset({.since = *since});
        undeclared_ = losses_.destroyed();
    }
    losses_.fork_after(last_heard_of);
    cluster_.world.trace("the operator forces a recovery through {}", through.host.name());
    if (auto forced = cluster_.admin.recover(through.config.address, true); !forced) return forced;
    if (reset != nullptr) ledger_.end_reset(*reset, Access::Outcome::failed);
    return {};
}

Result<> Disasters::force_recovery() {
    Machine& keeper = cluster_.pick_machine();
    if (!marks_losses() || !last_membership(keeper)) return {};
    std::vector<Machine*> absent;
    for (Machine& machine : cluster_.machines) {
        if (&machine != &keeper && !dice_.one_in(4)) absent.push_back(&machine);
    }
    // The others may go on without it first, and it may or may not hear of that.
    if (dice_.one_in(2)) repairs_.terminate(keeper);
    if (dice_.one_in(2)) cluster_.groups.set_hidden(keeper.host, true);
    cluster_.world.run_for(dice_.between(0s, 3s));
    for (Machine* machine : absent) machine->crash(Crash::power_cut);
    losses_.note_epochs();
    for (Machine* machine : absent) machine->shunned = true;

    Result<> outcome = repairs_.repair_all();
    if (outcome) outcome = force_if_needed();
    for (int count = dice_.between(0, 2); count > 0; --count) images_.create_vdi();
    cluster_.world.run_for(dice_.between(0s, 2s));
    // One with empty disks may learn the old history from another that returns, and be refused with it.
    std::vector<Machine*> blank;
    for (Machine* machine : absent) {
        if (!outcome) break;
        if (records_on(machine->disk()).empty()) {
            repairs_.restart(*machine);
            repairs_.expect_exit(*blank.emplace_back(machine));
        } else {
            outcome = take_back(*machine);
        }
    }
    for (Machine* machine : blank) {
        if (outcome) outcome = take_back(*machine);
    }
    return outcome;
}

/// It joins, or is refused because it went on by itself.
Result<> Disasters::take_back(Machine& machine) {
    std::uint64_t generation = 0;
    for (const Machine& other : cluster_.machines) {
        if (!other.shunned) generation = std::max(generation, generation_of(other));
    }
    repairs_.restart(machine);
    repairs_.expect_exit(machine);
    const auto is_decided = [&]() -> Result<> {
        if (!machine.running() || !node_on(machine.disk()) || generation_of(machine) == generation) return {};
        if (records_on(machine.disk()).empty()) return {};
        return fail(Code::failed, "{} neither joins nor is refused after a forced recovery",
                    machine.host.name());
    };
    if (auto decided = cluster_.poll(is_decided, kTimeToServe); !decided) return decided;
    if (machine.running()) {
        repairs_.expect_no_exit(machine);
        machine.shunned = false;
        return {};
    }
    if (!machine.exit() || *machine.exit() || !machine.exit()->error().message.contains("forked"))
        return fail(Code::failed, "{} has ended after a forced recovery, and not as a fork",
                    machine.host.name());
    return destroy(machine);
}

Result<> Disasters::clear_the_way() {
    if (auto repaired = repairs_.repair_all(); !repaired) return repaired;
    const Duration deadline = cluster_.world.now() + kTimeToCalm;
    const auto is_open = [this] { return !undeclared_.empty() || !undeclared_disks_.empty(); };
    for (bool first = !losses_.destroyed().empty(); first || is_open(); first = false) {
        if (auto forced = force_if_needed(); !forced) return forced;
        if (auto declared = declare_losses(); !declared) return declared;
        if (cluster_.world.now() > deadline)
            return fail(Code::failed, "a node or a disk that is gone cannot be declared lost");
        if (is_open()) cluster_.world.run_for(1s);
    }
    if (auto plugged = cluster_.poll([this] { return repairs_.plug_absent_disks(); }, kTimeToCalm); !plugged)
        return plugged;
    return commands_.take_back();
}

Result<> Disasters::await_order() {
    // An order that was on its way may have come after the first time.
    if (auto taken = commands_.take_back(); !taken) return taken;
    for (Machine& machine : cluster_.machines) {
        if (!cramped_ || machine.config.capacity == kRoomyStoreBytes) continue;
        machine.config.capacity = kRoomyStoreBytes;
        for (disks::NamedDisk& disk : machine.config.disks) disk.size = kRoomyStoreBytes;
        machine.crash();
        repairs_.restart(machine);
    }
    // Stalls count for a while after they have ended, so a node may yet be set aside.
    const auto is_settled = [this]() -> Result<> {
        if (auto plugged = repairs_.plug_absent_disks(); !plugged) return plugged;
        if (auto calm = cluster_.await_calm(0s); !calm) return calm;
        for (const Machine& machine : cluster_.machines) {
            const auto info =
                machine.running() ? cluster_.admin.info(machine.config.address) : admin::pb::ClusterInfo();
            if (!info) return pass_on(info);
            for (const health::Kind& kind : {health::kSlow, health::kDiskAbsent}) {
                if (const auto* finding = health::find(info->health(), kind))
                    return fail(Code::retry, "{}", finding->message());
            }
        }
        return {};
    };
    return cluster_.poll(is_settled, kTimeToCalm);
}

Result<> Disasters::restore_order() {
    if (auto cleared = clear_the_way(); !cleared) return cleared;
    return await_order();
}

Result<> Disasters::replace_a_node() {
    if (count_storing_zones(cluster_) < 3 || images_.fewest_copies() < 2) return {};
    if (auto restored = restore_order(); !restored || images_.fewest_copies() < 2) return restored;
    Machine& machine = cluster_.pick_machine();
    if (auto node = losses_.destroy(machine); !node) return pass_on(node);
    repairs_.restart(machine);
    auto calm = cluster_.await_calm(kTimeToCalm);
    if (calm || !may_have_broken_stripes_) return calm;
    undeclared_ = losses_.destroyed();
    return restore_order();
}

Result<> Disasters::retire_a_node() {
    if (auto restored = restore_order(); !restored) return restored;
    Machine& machine = cluster_.pick_machine();
    admin::pb::Drain drain;
    *drain.mutable_node() = node_ref(*node_on(machine.disk()));
    cluster_.world.trace("{} is to be retired", machine.host.name());
    const Address sheep = cluster_.pick_machine().config.address;
    commands_.note_drain(*node_on(machine.disk()));
    if (!cluster_.admin.call(sheep, wire::Method::node_drain, drain.SerializeAsString())) return {};
    const auto is_empty = [&]() -> Result<> {
        if (auto calm = cluster_.await_calm(0s); !calm) return calm;
        const auto records = records_on(machine.disk());
        const Member* member = records.back()->member(*node_on(machine.disk()));
        if (member != nullptr && member->weight == 0) return {};
        return fail(Code::failed, "{} keeps its weight after a drain", machine.host.name());
    };
    // A VDI with more copies may be created meanwhile, and then has to wait for the node's successor.
    if (!cluster_.poll(is_empty, kTimeToServe)) return {};
    repairs_.note_farewell();
    (void)cluster_.admin.call(sheep, wire::Method::node_kill, drain.node().SerializeAsString());
    if (!cluster_.world.run_until([&machine] { return !machine.running(); }, kTimeToServe)) return {};
    if (auto node = losses_.destroy(machine); !node) return pass_on(node);
    repairs_.restart(machine);
    return cluster_.await_calm(kTimeToCalm);
}

Result<> Disasters::erase() {
    if (auto restored = restore_order(); !restored) return restored;
    cluster_.world.trace("the operator formats the cluster anew");
    const Position begin = ledger_.mark();
    images_.begin_erasure();
    admin::pb::Format request = format_;
    request.set_erase(true);
    Result<> outcome = cluster_.admin.format(cluster_.pick_machine().config.address, request);
    if (outcome) outcome = cluster_.await_calm(kTimeToCalm);
    if (outcome) outcome = commands_.draw_settings();
    images_.end_erasure(begin);
    return outcome;
}

/// No disk shows where the objects of such a cluster are, so all may be lost once as many nodes restart as
/// some VDI has copies.
Result<> Disasters::restart_some() {
    if (auto restored = restore_order(); !restored) return restored;
    std::size_t steady = cluster_.machines.size();
    std::vector<const Machine*> forgetful;
    for (Machine& machine : cluster_.machines) {
        if (steady <= format_.max_bad() + 1 || !dice_.one_in(3)) continue;
        --steady;
        if (!machine.config.gateway) forgetful.push_back(&machine);
        machine.crash(dice_.one_in(2) ? Crash::kill : Crash::power_cut);
    }
    const auto loses_data = [&] {
        if (may_have_broken_stripes_ && !forgetful.empty()) return true;
        return forgetful.size() >=
               std::min<std::size_t>(images_.fewest_copies(), count_storing_zones(cluster_));
    };
    const auto note_loss = [&] {
        for (const Image& image : images_.all()) {
            for (std::uint32_t index = 0; index < kWatchedObjects; ++index) {
                ledger_.note(Ledger::Gap{.image = image.name, .object = index});
                if (&image == &images_.all().front()) ledger_.note(Ledger::Gap{.object = index});
            }
        }
    };
    // Fragments that no node has any more give EIO without the operator's word.
    if (cluster_.has_codes && loses_data()) note_loss();
    cluster_.world.run_for(dice_.between(0s, dice_.one_in(2) ? 10ms : 3000ms));
    // What nobody has any more also waits for those that have held it earlier.
    have_forgotten_.insert(have_forgotten_.end(), forgetful.begin(), forgetful.end());
    if (auto repaired = repairs_.repair_all(); !repaired || !loses_data()) return repaired;

    note_loss();
    may_have_broken_stripes_ = cluster_.has_codes;
    for (const Machine* machine : std::exchange(have_forgotten_, {})) {
        // Once it is a member again. An absent one would be given up for good.
        const auto declare = [&] {
            return cluster_.admin.declare_lost(machine->config.address,
                                               to_string(node_on(machine->disk())->value));
        };
        if (auto declared = cluster_.poll(declare, kTimeToCalm); !declared) return declared;
    }
    return {};
}

}  // namespace sheepfold::sim
