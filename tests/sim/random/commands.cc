#include "sim/random/commands.h"

namespace sheepfold::sim {
namespace {

admin::pb::Drain drain_order(NodeId node, bool cancel) {
    admin::pb::Drain request;
    *request.mutable_node() = node_ref(node);
    request.set_cancel(cancel);
    return request;
}

}  // namespace

admin::pb::NodeRef node_ref(NodeId node) {
    admin::pb::NodeRef request;
    request.set_uuid(to_string(node.value));
    return request;
}

bool is_at_level_2(const Cluster& cluster) {
    return std::ranges::all_of(cluster.machines, [](const Machine& machine) {
        const auto records = records_on(machine.disk());
        return records.empty() || records.back()->level >= kLevel2;
    });
}

void Commands::send(wire::Method method, const google::protobuf::MessageLite& request) {
    cluster_.admin.send(cluster_.pick_machine().config.address, method, request.SerializeAsString());
}

void Commands::set(const Setting& setting, std::uint64_t value) {
    cluster_.world.trace("{} is to be {}", setting.key, value);
    settings_changed_ = true;
    admin::pb::Settings request;
    request.add_settings()->set_key(std::string(setting.key));
    request.mutable_settings(0)->set_value(value);
    send(wire::Method::cluster_settings, request);
}

Result<> Commands::draw_settings() {
    for (const Setting& setting : {kRecoveryGrace, kLeaveGrace, kUnstablePenalty}) {
        if (dice_.one_in(3) && setting.key != kUnstablePenalty.key) continue;
        if (auto set = cluster_.admin.set(cluster_.address(0), setting, dice_.below(3U)); !set) return set;
    }
    return cluster_.has_codes ? cluster_.admin.set(cluster_.address(0), kEncodeDelay, dice_.below(3U) / 2)
                              : Result<>();
}

void Commands::change_a_setting() {
    constexpr std::array kChanged{kRecoveryGrace, kLeaveGrace, kUnstablePenalty, kRecoveryEnabled,
                                  kRecoveryRate};
    const Setting& setting = dice_.pick(kChanged);
    set(setting, dice_.below(2U) * (setting.key == kRecoveryRate.key ? 64 * kKiB : 1));
}

/// A new rate sets it to work at once.
void Commands::scrub() {
    set(kScrubRate, dice_.between(256 * kKiB, 2 * kMiB - 1));
    cluster_.world.after(dice_.between(10ms, 1s), [this] { set(kScrubRate, 0); });
}

void Commands::check() {
    cluster_.world.trace("the cluster is to be checked");
    admin::pb::Check request;
    request.set_dry_run(dice_.one_in(4));
    send(wire::Method::cluster_check, request);
}

void Commands::drain_or_cancel() {
    const Machine& machine = cluster_.pick_machine();
    const auto node = node_on(machine.disk());
    if (!node) return;
    const bool cancel = !drained_.insert(*node).second && dice_.one_in(2);
    cluster_.world.trace("{} is to be drained{}", machine.host.name(), cancel ? " no more" : "");
    send(wire::Method::node_drain, drain_order(*node, cancel));
}

void Commands::kill_node() {
    const Machine& machine = cluster_.pick_machine();
    cluster_.world.trace("{} is to be stopped by the operator", machine.host.name());
    const auto node = node_on(machine.disk());
    if (!node) return;
    repairs_.note_farewell();
    (void)cluster_.admin.call(cluster_.pick_machine().config.address, wire::Method::node_kill,
                              node_ref(*node).SerializeAsString(), 1s);
}

void Commands::shut_down() {
    cluster_.world.trace("the operator shuts the cluster down");
    repairs_.note_farewell();
    (void)cluster_.admin.call(cluster_.pick_machine().config.address, wire::Method::cluster_shutdown, {}, 1s);
}

void Commands::hurry_recovery() {
    cluster_.world.trace("a quorum is to go on without the others");
    send(wire::Method::cluster_recover, admin::pb::Recover());
}

void Commands::order_disk(const Machine& machine, wire::Method method, const std::string& path) {
    cluster_.world.trace("{} of {} is to be {}plugged", path, machine.host.name(),
                         method == wire::Method::disk_plug ? "" : "un");
    admin::pb::DiskRef request;
    request.set_name(path);
    const std::string& disk_class = machine.folders().mounts.at(path)->disk_class;
    // A class must keep its zones, and only a drain is checked by the master.
    if (!disk_class.empty() && method == wire::Method::disk_unplug) return;
    if (!disk_class.empty()) request.set_disk_class(disk_class);
    cluster_.admin.send(machine.config.address, method, request.SerializeAsString());
}

void Commands::plug_a_disk() {
    constexpr std::size_t kMostDisks = 4;
    Machine& machine = cluster_.pick_machine();
    // The sheep would refuse to start with it.
    if (machine.config.gateway || !is_at_level_2(cluster_)) return;
    if (machine.config.disks.empty() || (machine.config.disks.size() < kMostDisks && dice_.one_in(2))) {
        machine.add_disk();
        return order_disk(machine, wire::Method::disk_plug, machine.config.disks.back().path);
    }
    order_disk(machine, wire::Method::disk_plug, dice_.pick(machine.folders().mounts).first);
}

void Commands::unplug_a_disk() {
    const Machine& machine = cluster_.pick_machine();
    order_disk(machine, wire::Method::disk_unplug, dice_.pick(machine.folders().mounts).first);
}

void Commands::upgrade() {
    for (Machine& machine : cluster_.machines) {
        if (machine.config.level == kHighestLevel || dice_.one_in(4)) continue;
        cluster_.world.trace("{} gets the new version", machine.host.name());
        machine.config.level = kHighestLevel;
        repairs_.terminate(machine);
        cluster_.world.run_until([&machine] { return !machine.running(); }, 1s);
        machine.crash();
        repairs_.restart(machine);
        cluster_.world.run_for(dice_.between(0ms, 500ms));
    }
    cluster_.world.trace("the cluster is to be upgraded");
    ledger_.note_rearrangement();
    send(wire::Method::cluster_upgrade, admin::pb::Upgrade());
}

Result<> Commands::take_back() {
    const auto try_once = [this]() -> Result<> {
        const Address sheep = cluster_.pick_machine().config.address;
        for (const NodeId node : drained_) {
            const wire::Reply reply = cluster_.admin.call(sheep, wire::Method::node_drain,
                                                          drain_order(node, true).SerializeAsString());
            if (!reply && reply.error().code != Code::missing) return pass_on(reply);
        }
        if (!settings_changed_) return {};
        for (const Setting& setting : {kRecoveryEnabled, kRecoveryRate}) {
            if (auto set = cluster_.admin.set(sheep, setting, setting.initial); !set) return set;
        }
        return cluster_.admin.set(sheep, kScrubRate, 0);
    };
    return cluster_.poll(try_once, kTimeToCalm);
}

}  // namespace sheepfold::sim
