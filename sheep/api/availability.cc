// Whether I/O is served through this node, and with how many copies.

#include <fmt/format.h>

#include "api/diagnosis.h"
#include "control/membership/absentees.h"

namespace sheepfold::api {
namespace {

using membership::Planner;
using membership::Report;
using membership::State;

/// Says why a node that seems to be there is still awaited.
std::string explain_wait(const State& state, const std::vector<Member>& awaited) {
    for (const Report* report : state.detector.all_trusted()) {
        const auto other = std::ranges::find(awaited, report->member.address, &Member::address);
        if (other == awaited.end()) continue;
        if (other->id != report->member.id) {
            return fmt::format(" (the store now at {} is a new one, without the data of the old)",
                               to_string(other->address));
        }
        if (!report->member.absent_disks.empty() && state.log.latest().includes(report->member))
            return fmt::format(" (a disk of {} is absent; see 'collie node md info' there)",
                               to_string(other->address));
        if (state.log.latest().parameters.in_memory()) {
            return fmt::format(" ({} has restarted, and lost what it held in memory)",
                               to_string(other->address));
        }
    }
    return {};
}

Availability waiting_for(const State& state, std::vector<Member> nodes) {
    std::string message = fmt::format("waiting for {}{}", listed(nodes), explain_wait(state, nodes));
    return {.kind = &health::kWaiting, .message = std::move(message), .nodes = std::move(nodes)};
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

/// The members that lack copies, either with or without enough of them elsewhere.
std::vector<Member> fetching_members(const State& state, bool rebalancing) {
    std::vector<Member> nodes = state.log.latest().members;
    std::erase_if(nodes, [&](const Member& member) {
        const Report* report = state.detector.trusted(member);
        if (!member.excused.empty()) return rebalancing;
        return report == nullptr || !report->rebuilding || report->rebalancing != rebalancing;
    });
    return nodes;
}

std::string zones_present(const EpochRecord& record, const Redundancy& pool) {
    const std::size_t zones = count_zones(record.members, pool.disk_class);
    return fmt::format("{} {} present{}", zones, zones == 1 ? "zone is" : "zones are",
                       pool.disk_class.empty() ? "" : " with a disk of class " + pool.disk_class);
}

Availability while_serving(const State& state) {
    if (auto awaited = awaited_by_peering(state); !awaited.empty())
        return waiting_for(state, std::move(awaited));
    const EpochRecord& record = state.log.latest();
    const catalog::Catalog& catalog = *state.catalog.committed();
    // Of those with too few zones, the pools that ask for the most.
    const Redundancy* stalled = nullptr;
    const Redundancy* thinned = nullptr;
    for (const auto& [id, pool] : catalog.redundancies) {
        if (!membership::is_in_use(pool, catalog)) continue;
        const std::size_t zones = count_zones(record.members, pool.disk_class);
        if (!pool.code && zones < pool.min_copies &&
            (stalled == nullptr || pool.min_copies > stalled->min_copies))
            stalled = &pool;
        if (zones < pool.copies && (thinned == nullptr || pool.copies > thinned->copies)) thinned = &pool;
    }

    if (stalled != nullptr) {
        std::vector<Member> absent = membership::absentees(state.log, catalog);
        const std::string missing = absent.empty() ? "" : "; waiting for " + listed(absent);
        return {&health::kReadOnly,
                fmt::format("writes need {} zones, and {}{}", stalled->min_copies,
                            zones_present(record, *stalled), missing),
                std::move(absent)};
    }
    if (const std::vector<Member>& absent = record.leave; !absent.empty()) {
        return {&health::kDegraded,
                fmt::format("{} {} absent", listed(absent), absent.size() == 1 ? "is" : "are"), absent};
    }
    if (const std::vector<Member> nodes = fetching_members(state, false); !nodes.empty())
        return {&health::kDegraded, "copies are missing on " + listed(nodes), nodes};
    if (thinned != nullptr) {
        const std::string use = thinned->code ? fmt::format("the code {}, which needs {}; encoding waits",
                                                            to_string(thinned->code), thinned->copies)
                                              : fmt::format("{} copies", thinned->copies);
        return {&health::kDegraded, fmt::format("{} for {}", zones_present(record, *thinned), use)};
    }
    if (const std::vector<Member> nodes = fetching_members(state, true); !nodes.empty())
        return {&health::kRebalancing, "copies are moving to " + listed(nodes), nodes};
    return {};
}

Availability in_passing(const State& state) {
    return {.kind = &health::kNotServing,
            .message = state.log.latest().includes(state.self.member)
                           ? "waiting for a view change to end"
                           : "waiting to join (a node is held out while it is unstable or cannot reach a "
                             "member; ask a member)",
            .passing = true};
}

}  // namespace

Availability find_availability(const State& state, bool serving) {
    if (state.log.empty()) return {&health::kUnformatted, "waiting for format"};
    if (serving) return while_serving(state);
    const Planner planner = state.planner();
    const auto serves_without_us = [&state](const Report* report) {
        return report != &state.self && report->resumed_epoch == state.log.epoch() && !report->flushed;
    };
    if (!state.log.latest().includes(state.self.member) &&
        std::ranges::any_of(state.detector.all_trusted(), serves_without_us)) {
        return in_passing(state);
    }
    std::vector<Member> absent = planner.absent_voters();
    const std::optional<unsigned> max_bad = state.log.latest().parameters.max_bad;
    if (!planner.has_quorum() && (state.self.resumed_epoch || max_bad)) {
        std::string message =
            fmt::format("halted (no quorum: waiting for {}){}", listed(absent), explain_wait(state, absent));
        return {&health::kNoQuorum, std::move(message), std::move(absent)};
    }
    if (max_bad && state.detector.all_trusted().size() <= *max_bad)
        return {&health::kNoQuorum, fmt::format("halted (no quorum: more than {} nodes must run)", *max_bad)};
    if ((planner.needs_crash_recovery() || !planner.has_quorum()) && !absent.empty())
        return waiting_for(state, std::move(absent));
    return in_passing(state);
}

}  // namespace sheepfold::api
