#include "api/status.h"

#include <fmt/format.h>

namespace sheepfold::api {
namespace {

using membership::Report;
using membership::State;

/// Over all epochs shown, newest first.
constexpr std::size_t kMaxListedNodes = 30'000;

/// What `cluster info` warns of, besides its status line.
constexpr std::array kWarnedOf{health::kFull, health::kNearlyFull, health::kSlow, health::kCrowdedHost};

pb::ClusterInfo::Status status_of(const Availability& availability) {
    if (availability.kind == &health::kUnformatted) return pb::ClusterInfo::UNFORMATTED;
    if (availability.kind == &health::kNoQuorum) return pb::ClusterInfo::HALTED;
    if (availability.kind == &health::kWaiting || availability.kind == &health::kNotServing)
        return pb::ClusterInfo::WAITING;
    return pb::ClusterInfo::RUNNING;
}

std::string status_line(const Availability& availability) {
    if (availability.kind == nullptr) return "running";
    if (status_of(availability) != pb::ClusterInfo::RUNNING) return availability.message;
    return fmt::format("running ({}: {})", availability.kind->code, availability.message);
}

pb::Node::State state_of(const State& state, const Member& node, bool member) {
    const bool present = state.detector.trusted(node) != nullptr;
    if (member) return present ? pb::Node::TRUSTED : pb::Node::SUSPECTED;
    const Report* report = state.detector.trusted(node.id);
    if ((report != nullptr && report->slowness != membership::Slowness::none) ||
        state.absences.is_unstable(node.id, state.catalog.held(), state.now)) {
        return pb::Node::UNSTABLE;
    }
    return present ? pb::Node::JOINING : pb::Node::LEFT;
}

void add_nodes(const State& state, const std::vector<Member>& awaited, pb::ClusterInfo& info) {
    std::vector<Member> members;
    std::vector<Member> others;
    const auto add = [&](std::vector<Member>& to, const Member& node) {
        if (find_member(members, node.id) == nullptr && find_member(others, node.id) == nullptr)
            to.push_back(node);
    };
    if (!state.log.empty()) members = state.log.latest().members;
    for (const Report* report : state.detector.all_trusted())
        add(state.log.empty() ? members : others, report->member);
    if (!state.log.empty()) {
        for (const Member& node : state.log.latest().leave) add(others, node);
    }
    for (const Member& node : awaited) add(others, node);

    const NodeId master = state.log.empty() ? NodeId() : state.planner().master().value_or(NodeId());
    for (std::vector<Member>* nodes : {&members, &others}) {
        std::ranges::sort(*nodes, {}, &Member::address);
        for (const Member& node : *nodes) {
            pb::Node& out = *info.add_nodes();
            out.set_uuid(to_string(node.id.value));
            out.set_address(to_string(node.address));
            out.set_zone(node.zone.value);
            out.set_weight(node.weight);
            out.set_incarnation(node.incarnation.value);
            out.set_member(nodes == &members);
            out.set_master(node.id == master);
            out.set_state(state_of(state, node, out.member()));
            if (const Report* report = state.detector.last_report(node.id)) {
                out.set_version(report->software.version);
                out.set_level(report->software.level.value);
                out.set_host_name(report->software.host_name);
                out.set_zone_name(report->software.zone_name);
            }
            const auto& maintenance = state.catalog.committed()->maintenance;
            if (const auto until = maintenance.find(node.id); until != maintenance.end())
                out.set_maintenance_until(until->second.time_since_epoch() / 1s);
        }
    }
}

}  // namespace

std::string describe_status(const State& state, bool serving) {
    return status_line(find_availability(state, serving));
}

pb::ClusterInfo describe_cluster(const State& state, bool serving) {
    const Availability availability = find_availability(state, serving);
    pb::ClusterInfo info;
    info.set_status(status_of(availability));
    info.set_description(status_line(availability));
    info.set_serves(serving);
    *info.mutable_health() = diagnose(state, availability);
    for (const pb::Finding& finding : info.health().findings()) {
        if (std::ranges::count(kWarnedOf, finding.code(), &health::Kind::code) > 0)
            info.add_warnings(finding.message());
    }
    std::vector<Member> awaited;
    if (availability.kind != nullptr && availability.kind->severity == pb::Finding::ERROR)
        awaited = availability.nodes;
    for (const std::string& address : addresses_of(awaited)) info.add_waiting_for(address);
    add_nodes(state, awaited, info);
    if (state.log.empty()) return info;

    for (const Report* report : state.planner().leave_nodes())
        info.add_leave_nodes(to_string(report->member.address));
    std::size_t listed_nodes = 0;
    for (Epoch epoch = state.log.epoch(); epoch && listed_nodes < kMaxListedNodes; --epoch.value) {
        const EpochRecord& record = *state.log.at(epoch);
        listed_nodes += record.members.size() + record.leave.size();
        pb::EpochSummary& summary = *info.add_epochs();
        summary.set_epoch(epoch.value);
        summary.set_unix_seconds(record.time.time_since_epoch() / 1s);
        summary.set_serving(record.serving);
        for (const std::string& address : addresses_of(record.members)) summary.add_nodes(address);
        for (const std::string& address : addresses_of(record.leave)) summary.add_leave(address);
    }
    const catalog::Catalog& catalog = *state.catalog.committed();
    info.set_uuid(to_string(state.self.cluster.value));
    info.set_copies(catalog.default_scheme.copies);
    describe_storage(catalog, catalog.default_scheme, *info.mutable_storage());
    info.set_level(state.log.latest().level.value);
    info.set_min_copies(catalog.redundancies.at(catalog.default_scheme.pool).min_copies);
    return info;
}

void describe_storage(const catalog::Catalog& catalog, const catalog::Scheme& scheme, pb::Storage& out) {
    // The cluster may have been formatted anew since the VDI was looked up.
    if (!catalog.has_pools_of(scheme)) return;
    const catalog::Layout layout = catalog.layout_of(scheme);
    out.set_data(layout.code.data);
    out.set_parity(layout.code.parity);
    if (!layout.disk_class.empty()) out.set_disk_class(layout.disk_class);
    if (!layout.write_class.empty()) out.set_write_class(layout.write_class);
}

}  // namespace sheepfold::api
