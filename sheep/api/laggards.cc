// The findings about nodes that run, and do more harm than good.

#include <fmt/format.h>

#include "api/diagnosis.h"
#include "control/membership/slowness.h"
#include "control/membership/timing.h"

namespace sheepfold::api {
namespace {

using membership::Slowness;

std::string_view fate_of(const membership::State& state, const membership::Report& report, bool stands_out) {
    if (!state.log.latest().includes(report.member) || state.spared.contains(report.member.id))
        return "it is set aside";
    if (!stands_out) return "it stays, since the others are not far better";
    if (report.software.level < kLevel2 || state.planner().has_members_of_level_1())
        return "it stays while sheep of an older version are members";
    return "it stays while the cluster cannot do without it";
}

/// Returns the nodes that it has blamed for their links.
membership::NodeSet add_slow_nodes(const membership::State& state, membership::Reports present,
                                   pb::Health& found) {
    membership::NodeSet blamed;
    for (const membership::Report* report : present) {
        // A sheep of level 1 does not judge itself.
        const Slowness slowness = report->slowness != Slowness::none
                                      ? report->slowness
                                      : membership::find_slowness(*report, present, membership::kSlow);
        if (slowness == Slowness::none && report->stalls.disk < membership::kSlow) continue;
        const std::string address = to_string(report->member.address);
        const std::string symptom =
            slowness == Slowness::links
                ? fmt::format("{} answers large messages late or never", address)
                : fmt::format("the disk of {} is slow (it stood still for {} of the last {} s)", address,
                              report->stalls.disk.count(), membership::kStallWindow.count());
        health::add(found, health::kSlow,
                    fmt::format("{}; {}", symptom, fate_of(state, *report, slowness != Slowness::none)),
                    {address});
        if (slowness == Slowness::links) blamed.insert(report->member.id);
    }
    return blamed;
}

void add_slow_links(membership::Reports present, const membership::NodeSet& blamed, pb::Health& found) {
    std::vector<Member> ends;
    for (const membership::Report* one : present) {
        const auto is_bad = [&](const membership::Report* other) {
            return membership::link_stall(*one, *other) >= membership::kSlow &&
                   !blamed.contains(other->member.id);
        };
        if (!blamed.contains(one->member.id) && std::ranges::any_of(present, is_bad))
            ends.push_back(one->member);
    }
    if (ends.empty()) return;
    health::add(found, health::kSlow,
                fmt::format("large messages between {} are late or lost; all stay, since no few are to blame",
                            listed(ends)),
                addresses_of(ends));
}

}  // namespace

void add_laggards(const membership::State& state, pb::Health& found) {
    const std::vector<const membership::Report*> present = state.detector.all_trusted();
    add_slow_links(present, add_slow_nodes(state, present, found), found);

    const EpochRecord& latest = state.log.latest();
    for (const membership::Report* report : present) {
        const Member& node = report->member;
        if (latest.includes(node)) continue;
        const auto hold = [&](std::string_view reason) {
            const std::string address = to_string(node.address);
            health::add(found, health::kHeldOut, fmt::format("{} is held out, since {}", address, reason),
                        {address});
        };
        if (report->slowness != Slowness::none) {
            hold("it is slow");
        } else if (state.absences.is_unstable(node.id, state.catalog.held(), state.now)) {
            hold("it keeps dropping out");
        } else if (state.serves() && !state.planner().meshes_with(node, latest.members)) {
            hold("it cannot reach every member");
        }
    }
}

}  // namespace sheepfold::api
