#include "admin/status.h"

#include <fmt/format.h>

#include "membership/absentees.h"

namespace sheepfold::admin {
namespace {

using membership::Report;
using membership::Situation;
using membership::State;

/// Over all epochs shown, newest first.
constexpr std::size_t kMaxListedNodes = 30'000;

struct Status {
    pb::ClusterInfo::Status kind;
    std::string description;
    std::vector<Member> awaited;
};

std::string listed(const std::vector<Member>& nodes) {
    return fmt::format("{}", fmt::join(addresses_of(nodes), ", "));
}

/// Says why a node that seems to be there is still awaited.
std::string explain_wait(const State& state, const std::vector<Member>& awaited) {
    for (const Report* report : state.detector.all_trusted()) {
        const auto other = std::ranges::find(awaited, report->member.address, &Member::address);
        if (other == awaited.end()) continue;
        if (other->id != report->member.id) {
            return fmt::format(" (the store now at {} is a new one, without the data of the old)",
                               to_string(other->address));
        }
        if (state.log.latest().charter.in_memory()) {
            return fmt::format(" ({} has restarted, and lost what it held in memory)",
                               to_string(other->address));
        }
    }
    return {};
}

Status waiting_for(const State& state, std::vector<Member> nodes) {
    std::string description = fmt::format("waiting for {}{}", listed(nodes), explain_wait(state, nodes));
    return {pb::ClusterInfo::WAITING, std::move(description), std::move(nodes)};
}

std::vector<Member> awaited_by_peering(const State& state) {
    membership::NodeSet ids;
    for (const Member& member : state.log.latest().members) {
        const Report* report = state.detector.trusted(member);
        if (report != nullptr && report->epoch == state.log.epoch())
            ids.insert(report->awaited.begin(), report->awaited.end());
    }
    std::vector<Member> nodes;
    for (const auto& [id, run] : state.log.last_runs()) {
        if (ids.contains(id)) nodes.push_back(run);
    }
    return nodes;
}

Status serving_status(const State& state) {
    if (auto awaited = awaited_by_peering(state); !awaited.empty())
        return waiting_for(state, std::move(awaited));
    const EpochRecord& record = state.log.latest();
    const catalog::Catalog& catalog = *state.catalog.committed();
    std::set<std::uint8_t> in_use{catalog.default_copies};
    for (const auto& [id, layer] : catalog.layers) in_use.insert(layer.copies);
    unsigned needed = 0;
    for (const std::uint8_t copies : in_use)
        needed = std::max<unsigned>(needed, catalog.redundancies.at(copies).min_copies);

    const std::size_t zones = count_zones(record.members);
    const std::string present = fmt::format("{} {} present", zones, zones == 1 ? "zone is" : "zones are");
    if (zones < needed) {
        std::vector<Member> absent = membership::absentees(state.log, catalog);
        const std::string missing = absent.empty() ? "" : "; waiting for " + listed(absent);
        return {pb::ClusterInfo::RUNNING,
                fmt::format("running (read-only: writes need {} zones, and {}{})", needed, present, missing),
                std::move(absent)};
    }
    if (const std::vector<Member>& absent = record.leave; !absent.empty()) {
        return {pb::ClusterInfo::RUNNING, fmt::format("running (degraded: {} {} absent)", listed(absent),
                                                      absent.size() == 1 ? "is" : "are")};
    }
    std::vector<Member> rebuilding = record.members;
    std::erase_if(rebuilding, [&state](const Member& member) {
        const Report* report = state.detector.trusted(member);
        return report == nullptr || !report->rebuilding;
    });
    if (!rebuilding.empty()) {
        return {pb::ClusterInfo::RUNNING,
                fmt::format("running (degraded: copies are missing on {})", listed(rebuilding))};
    }
    if (const unsigned copies = *in_use.rbegin(); zones < copies) {
        return {pb::ClusterInfo::RUNNING,
                fmt::format("running (degraded: {} for {} copies)", present, copies)};
    }
    return {pb::ClusterInfo::RUNNING, "running"};
}

/// None during an ordinary view change.
std::optional<Status> lasting_status(const State& state, bool serving) {
    if (state.log.empty()) return Status{pb::ClusterInfo::UNFORMATTED, "waiting for format"};
    if (serving) return serving_status(state);
    const Situation situation = state.situation();
    const auto serves_without_us = [&state](const Report* report) {
        return report != &state.self && report->resumed_epoch == state.log.epoch() && !report->flushed;
    };
    if (!state.log.latest().includes(state.self.member) &&
        std::ranges::any_of(state.detector.all_trusted(), serves_without_us)) {
        return std::nullopt;
    }
    std::vector<Member> absent = situation.absent_voters();
    const std::optional<unsigned> max_bad = state.log.latest().charter.max_bad;
    if (!situation.has_quorum() && (state.self.resumed_epoch || max_bad)) {
        std::string description =
            fmt::format("halted (no quorum: waiting for {}){}", listed(absent), explain_wait(state, absent));
        return Status{pb::ClusterInfo::HALTED, std::move(description), std::move(absent)};
    }
    if (max_bad && state.detector.all_trusted().size() <= *max_bad) {
        return Status{pb::ClusterInfo::HALTED,
                      fmt::format("halted (no quorum: more than {} nodes must run)", *max_bad)};
    }
    if (situation.needs_crash_recovery() && !absent.empty()) return waiting_for(state, std::move(absent));
    return std::nullopt;
}

Status status_of(const State& state, bool serving) {
    if (auto lasting = lasting_status(state, serving)) return std::move(*lasting);
    if (state.log.latest().includes(state.self.member))
        return {pb::ClusterInfo::WAITING, "waiting for a view change to end"};
    return {
        pb::ClusterInfo::WAITING,
        "waiting to join (a node is held out while it is unstable or cannot reach a member; ask a member)"};
}

pb::Node::State state_of(const State& state, const Member& node, bool member) {
    const bool present = state.detector.trusted(node) != nullptr;
    if (member) return present ? pb::Node::TRUSTED : pb::Node::SUSPECTED;
    if (state.attendance.is_unstable(node.id, state.catalog.held(), state.now)) return pb::Node::UNSTABLE;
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

    const NodeId master = state.log.empty() ? NodeId() : state.situation().master().value_or(NodeId());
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
            }
        }
    }
}

/// A cluster on loopback is plainly a trial on one host.
void warn_of_crowded_host(const std::vector<Member>& voters, pb::ClusterInfo& info) {
    std::map<decltype(Address::ip), std::vector<Member>> hosts;
    for (const Member& voter : voters) hosts[voter.address.ip].push_back(voter);
    if (hosts.size() == 1 && voters.front().address.is_loopback()) return;
    for (const auto& [ip, nodes] : hosts) {
        if (2 * nodes.size() < voters.size()) continue;
        info.add_warnings(
            fmt::format("the host of {} has {} of {} votes, so the cluster may halt if it fails; "
                        "add a vote on another host with 'sheep --gateway'",
                        listed(nodes), nodes.size(), voters.size()));
    }
}

}  // namespace

std::vector<std::string> addresses_of(std::vector<Member> nodes) {
    std::ranges::sort(nodes, {}, &Member::address);
    std::vector<std::string> addresses;
    addresses.reserve(nodes.size());
    for (const Member& node : nodes) addresses.push_back(to_string(node.address));
    return addresses;
}

bool is_in_passing(const State& state, bool serving) {
    return !lasting_status(state, serving);
}

std::string describe_status(const State& state, bool serving) {
    return status_of(state, serving).description;
}

pb::ClusterInfo describe_cluster(const State& state, bool serving) {
    const Status status = status_of(state, serving);
    pb::ClusterInfo info;
    info.set_status(status.kind);
    info.set_description(status.description);
    for (const std::string& address : addresses_of(status.awaited)) info.add_waiting_for(address);
    add_nodes(state, status.awaited, info);
    if (state.log.empty()) return info;

    for (const Report* report : state.situation().leave_nodes())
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
    info.set_copies(catalog.default_copies);
    info.set_level(state.log.latest().level.value);
    info.set_min_copies(catalog.redundancies.at(catalog.default_copies).min_copies);
    warn_of_crowded_host(state.log.electorate().voters(), info);
    return info;
}

}  // namespace sheepfold::admin
