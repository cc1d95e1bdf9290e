#include "sim/cluster/cluster.h"
#include "proto/convert.h"

#include "control/membership/codec.h"
#include "sim/cluster/narrator.h"

namespace sheepfold::sim {
namespace {

constexpr std::uint16_t kFewBuckets = 8;

}  // namespace

Cluster::Cluster(Seed seed, World::Tracer tracer) : world(seed, std::move(tracer)) {
    fabric.set_narrator(narrate);
}

Machine& Cluster::add_machine() {
    const auto number = static_cast<std::uint16_t>(machines.size());
    const NodeConfig config{.address = Address::loopback(static_cast<std::uint16_t>(kDefaultPort + number)),
                            .zone = Zone(number),
                            .capacity = kMinStoreBytes,
                            .buckets = kFewBuckets};
    return machines.emplace_back(world, fabric, groups, fmt::format("n{}", number), config);
}

Machine& Cluster::pick_machine() {
    while (true) {
        if (Machine& machine = world.dice().pick(machines); !machine.shunned) return machine;
    }
}

Result<> Cluster::poll(const std::function<Result<>()>& check, Duration patience) {
    const Duration start = world.now();
    while (true) {
        Result<> outcome = check();
        if (outcome || world.now() - start >= patience) return outcome;
        world.run_for(std::max<Duration>(10ms, (world.now() - start) / 8));
    }
}

Result<> Cluster::form(const admin::pb::Format& format) {
    for (Machine& machine : machines) machine.start();
    const auto all_present = [this]() -> Result<> {
        const auto info = admin.info(address(0));
        if (!info) return pass_on(info);
        if (info->nodes_size() == std::ssize(machines)) return {};
        return fail(Code::retry, "only {} nodes are present", info->nodes_size());
    };
    if (auto present = poll(all_present, 30s); !present) return present;
    if (auto formatted = admin.format(address(0), format); !formatted) return formatted;
    return await_calm();
}

Result<> Cluster::await_calm(Duration patience) {
    return poll([this] { return check_calm(); }, patience);
}

Result<> Cluster::encode_all(Duration patience) {
    const auto is_done = [this]() -> Result<> {
        const Address sheep = std::ranges::find_if(machines, &Machine::running)->config.address;
        const auto list = wire::parse_reply<admin::pb::VdiList>(admin.call(sheep, wire::Method::vdi_list));
        if (!list) return pass_on(list);
        for (const admin::pb::VdiInfo& vdi : list->vdis()) {
            if (vdi.storage().data() == 0) continue;
            const auto state = admin.encode(sheep, fmt::format("@{}", vdi.id()));
            if (!state) return pass_on(state);
            if (state->waiting() > 0)
                return fail(Code::retry, "{} objects of {} are not encoded", state->waiting(), vdi.name());
        }
        return {};
    };
    return poll(is_done, patience);
}

Result<> Cluster::check_calm() {
    const auto running = std::ranges::count_if(machines, &Machine::running);
    std::optional<admin::pb::Usage> usage;
    for (const Machine& machine : machines) {
        if (!machine.running()) continue;
        const std::string& name = machine.host.name();
        const auto info = admin.info(machine.config.address);
        if (!info) return pass_on(info);
        if (!machine.started() || info->status() != admin::pb::ClusterInfo::RUNNING) {
            return fail(Code::retry, "{} is {}", name, info->description());
        }
        if (const int members = info->epochs(0).nodes_size(); members != running) {
            return fail(Code::retry, "{} sees {} members, not {}", name, members, running);
        }
        if (!usage) {
            auto answer = admin.usage(machine.config.address);
            if (!answer) return pass_on(answer);
            usage = std::move(*answer);
        }
        if (usage->epoch() != info->epochs(0).epoch()) return fail(Code::retry, "the epoch keeps changing");
    }
    if (!usage) return fail(Code::retry, "no sheep runs");
    for (const auto& node : usage->nodes()) {
        if (node.error().empty() && node.pending() == 0) continue;
        return fail(Code::retry, "{} has {} items pending. {}", node.address(), node.pending(), node.error());
    }
    return {};
}

void Cluster::cut(std::size_t from, std::size_t to) {
    world.trace("the link from n{} to n{} is cut", from, to);
    fabric.cut(machines.at(from).host, machines.at(to).host);
    groups.review();
}

void Cluster::isolate(std::size_t machine) {
    for (std::size_t other = 0; other < machines.size(); ++other) {
        if (other == machine) continue;
        cut(machine, other);
        cut(other, machine);
    }
}

void Cluster::heal() {
    world.trace("all links heal");
    fabric.heal();
    groups.review();
}

std::optional<NodeId> node_on(const Disk& disk) {
    const auto row = disk.epochs.rows().find("i");
    if (row == disk.epochs.rows().end()) return std::nullopt;
    return NodeId(from_proto(wire::parse<pb::Identity>(row->second).value().node()));
}

std::vector<membership::RecordPointer> records_on(const Disk& disk) {
    std::vector<membership::RecordPointer> records;
    for (const auto& [key, value] : disk.epochs.rows()) {
        if (key.starts_with('e')) records.push_back(membership::decode_record(value).value());
    }
    return records;
}

membership::RecordPointer last_membership(const Machine& machine) {
    membership::RecordPointer last;
    const auto node = node_on(machine.disk());
    for (const membership::RecordPointer& record : records_on(machine.disk())) {
        if (record->member(*node) != nullptr) last = record;
    }
    return last;
}

}  // namespace sheepfold::sim
