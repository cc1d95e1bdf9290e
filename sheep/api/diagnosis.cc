#include "api/diagnosis.h"

#include <fmt/format.h>

#include "control/membership/absentees.h"
#include "sheepfold/base/units.h"

namespace sheepfold::api {
namespace {

/// A cluster on loopback is plainly a trial on one host.
void add_crowded_hosts(const std::vector<Member>& voters, pb::Health& found) {
    std::map<decltype(Address::ip), std::vector<Member>> hosts;
    for (const Member& voter : voters) hosts[voter.address.ip].push_back(voter);
    if (hosts.size() == 1 && voters.front().address.is_loopback()) return;
    for (const auto& [ip, nodes] : hosts) {
        if (2 * nodes.size() < voters.size()) continue;
        health::add(found, health::kCrowdedHost,
                    fmt::format("the host of {} has {} of {} votes, so the cluster may halt if it fails; "
                                "add a vote on another host with 'sheep --gateway'",
                                listed(nodes), nodes.size(), voters.size()),
                    addresses_of(nodes));
    }
}

void add_versions(const membership::State& state, pb::Health& found) {
    std::map<std::pair<Level, std::string>, std::vector<Member>> runners;
    std::vector<Member> all;
    for (const membership::Report* report : state.detector.all_trusted()) {
        runners[{report->software.level, report->software.version}].push_back(report->member);
        all.push_back(report->member);
    }
    if (runners.size() > 1) {
        std::vector<std::string> parts;
        parts.reserve(runners.size());
        for (const auto& [software, nodes] : runners)
            parts.push_back(fmt::format("{} on {}", quoted_text(software.second), listed(nodes)));
        health::add(found, health::kMixedVersions,
                    fmt::format("the sheep have several versions: {}", fmt::join(parts, "; ")),
                    addresses_of(runners.begin()->second));
    }
    const catalog::Catalog& catalog = *state.catalog.committed();
    const Level possible = runners.begin()->first.first;
    if (possible > catalog.level && membership::absentees(state.log, catalog).empty()) {
        health::add(found, health::kUpgradeDue,
                    fmt::format("the cluster is at level {}, and every node can run level {}",
                                catalog.level.value, possible.value));
    }
}

void add_maintenance(const membership::State& state, pb::Health& found) {
    for (const auto& [id, until] : state.catalog.committed()->maintenance) {
        const auto run = state.log.last_runs().find(id);
        if (run == state.log.last_runs().end()) continue;
        const std::string address = to_string(run->second.address);
        health::add(found, health::kMaintenance,
                    fmt::format("{} is in maintenance for another {}", address,
                                format_time(std::max<std::int64_t>((until - state.wall_time) / 1s, 0))),
                    {address});
    }
}

/// Beats say how many there are, and a node's own figures which.
void add_absent_disks(const membership::State& state, const pb::Usage* usage, pb::Health& found) {
    for (const Member& member : state.log.latest().members) {
        if (member.absent_disks.empty()) continue;
        const std::string address = to_string(member.address);
        std::vector<std::string> parts;
        for (int i = 0; usage != nullptr && i < usage->nodes_size(); ++i) {
            for (const pb::Disk& disk : usage->nodes(i).disks()) {
                if (usage->nodes(i).address() != address || disk.trouble().empty()) continue;
                parts.push_back(fmt::format("{} is {} ({})", quoted_text(disk.path()),
                                            health::word_for(disk.state()), disk.trouble()));
            }
        }
        health::add(found, health::kDiskAbsent,
                    fmt::format("{} does without {} of its disks{}{}", address, member.absent_disks.size(),
                                parts.empty() ? "" : ": ", fmt::join(parts, "; ")),
                    {address});
    }
}

void add_scrub(const catalog::Catalog& catalog, const pb::Usage& usage, pb::Health& found) {
    // A round waits a minute after a start, and clocks differ.
    constexpr std::uint64_t kGraceSeconds = 120;
    const std::uint64_t period = catalog.get(kScrubPeriod);
    std::vector<std::string> late;
    for (const pb::NodeUsage& node : usage.nodes()) {
        std::uint64_t age = 0;
        for (const pb::Disk& disk : node.disks()) {
            if (!disk.has_scrub_age()) continue;
            age = std::max(age, disk.scrub_age());
            found.set_scrub_age(std::max(found.scrub_age(), age));
        }
        if (age > period + kGraceSeconds) late.push_back(node.address());
    }
    if (late.empty() || period == 0 || catalog.get(kScrubRate) == 0) return;
    health::add(found, health::kScrubLate,
                fmt::format("the scrub on {} has not come to an end for up to {}, and scrub-period is {}",
                            fmt::join(late, ", "), format_time(found.scrub_age()), format_time(period)),
                late);
}

/// Beats tell of missing copies only after a while, and never of work that is merely to be done.
void add_backlog(const membership::State& state, const pb::Usage& usage, pb::Health& found) {
    std::vector<Member> short_of_copies;
    std::vector<Member> busy;
    for (const Member& member : state.log.latest().members) {
        const auto node =
            std::ranges::find(usage.nodes(), to_string(member.address), &pb::NodeUsage::address);
        const membership::Report* report = state.detector.trusted(member);
        if (node == usage.nodes().end() || node->pending() == 0 || report == nullptr) continue;
        (node->lacking_objects() > 0 && !report->rebalancing ? short_of_copies : busy).push_back(member);
    }
    if (!short_of_copies.empty() && health::find(found, health::kDegraded) == nullptr) {
        health::add(found, health::kDegraded, "copies are missing on " + listed(short_of_copies),
                    addresses_of(short_of_copies));
    }
    if (!busy.empty() && health::find(found, health::kRebalancing) == nullptr) {
        health::add(found, health::kRebalancing, "data is left to copy, merge or free on " + listed(busy),
                    addresses_of(busy));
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

std::string listed(const std::vector<Member>& nodes) {
    return fmt::format("{}", fmt::join(addresses_of(nodes), ", "));
}

pb::Health diagnose(const membership::State& state, const Availability& availability,
                    const pb::Usage* usage) {
    pb::Health found;
    if (availability.kind != nullptr)
        health::add(found, *availability.kind, availability.message, addresses_of(availability.nodes));
    if (state.log.empty()) return found;

    if (usage != nullptr) {
        health::add_usage(found, *usage);
        add_backlog(state, *usage, found);
        add_scrub(*state.catalog.committed(), *usage, found);
    } else {
        for (const Member& member : state.log.latest().members) {
            if (const membership::Report* report = state.detector.trusted(member))
                health::add_fullness(found, to_string(member.address), report->fullness);
        }
    }
    add_absent_disks(state, usage, found);
    add_laggards(state, found);
    add_maintenance(state, found);
    if (state.catalog.committed()->get(kRecoveryEnabled) == 0)
        health::add(found, health::kRecoveryOff, "missing copies are not made, since recovery is off");
    add_crowded_hosts(state.log.electorate().voters(), found);
    add_versions(state, found);
    return found;
}

}  // namespace sheepfold::api
