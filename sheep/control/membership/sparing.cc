// The part of Planner that says which slow members the cluster can do without.

#include "control/membership/absentees.h"
#include "control/membership/planner.h"

namespace sheepfold::membership {

bool Planner::has_too_few_zones(const std::vector<Member>& members) const {
    return std::ranges::any_of(catalog.redundancies, [&](const auto& entry) {
        return is_short_of_zones(entry.second, members, catalog);
    });
}

/// Whether every shard has holders enough that stay and lack nothing. A zone holds at most one copy.
bool Planner::keeps_a_current_copy(const NodeSet& going, const Report& last) const {
    // Behind a bad link it keeps everybody from peering, and has served nothing since it joined.
    const bool blocks_peering = last.slowness == Slowness::links && last.catching_up;
    const EpochRecord& latest = log.latest();
    std::vector<Member> doubtful = latest.members;
    std::erase_if(doubtful, [&](const Member& member) {
        const Report* report = detector.trusted(member);
        if (going.contains(member.id) || report == nullptr || report->rebuilding || !member.excused.empty())
            return false;
        const bool may_have_new_shards =
            epoch_is_young && (report->epoch != latest.number || !report->rebalancing);
        return blocks_peering || (!report->catching_up && !may_have_new_shards);
    });
    std::vector<Member> placed = latest.members;
    placed.insert(placed.end(), latest.leave.begin(), latest.leave.end());
    return std::ranges::none_of(catalog.redundancies, [&](const auto& entry) {
        const Redundancy& pool = entry.second;
        const std::size_t unsure = count_zones(doubtful, pool.disk_class);
        const std::size_t absent = count_zones(latest.leave, pool.disk_class);
        const std::size_t places = std::min<std::size_t>(pool.copies, count_zones(placed, pool.disk_class));
        const std::size_t holders = std::max<std::size_t>(places - std::min(places, absent), pool.min_copies);
        return holders < unsure + pool.needed_to_read() && is_in_use(pool, catalog);
    });
}

bool Planner::can_spare(const NodeSet& going, const Report& last) const {
    const auto stays = [&](const Member& node) {
        return !going.contains(node.id) && detector.trusted(node) != nullptr;
    };
    if (!log.electorate().has_quorum(stays, [this](const Member& voter) { return has_restarted(voter); }))
        return false;
    if (last.member.weight == 0) return true;
    std::vector<Member> rest;
    std::ranges::copy_if(log.latest().members, std::back_inserter(rest), stays);
    return !has_too_few_zones(rest) && keeps_a_current_copy(going, last);
}

Result<> Planner::can_do_without(const NodeSet& going) const {
    const auto stays = [&](const Member& node) {
        return !going.contains(node.id) && detector.trusted(node) != nullptr;
    };
    if (!log.electorate().has_quorum(stays, [this](const Member& voter) { return has_restarted(voter); }))
        return fail(Code::failed, "the others would have no quorum");
    std::vector<Member> rest;
    std::ranges::copy_if(log.latest().members, std::back_inserter(rest), stays);
    if (has_too_few_zones(rest))
        return fail(Code::failed,
                    "too few zones would be left for writes to the VDIs with the most copies: {}",
                    count_zones(rest));
    return {};
}

bool Planner::has_members_of_level_1() const {
    return std::ranges::any_of(log.latest().members, [this](const Member& member) {
        const Report* report = detector.trusted(member);
        return report != nullptr && report->software.level < kLevel2;
    });
}

NodeSet Planner::spared() const {
    NodeSet going;
    for (const Member& member : log.latest().members) {
        const Report* report = detector.trusted(member);
        if (report == nullptr || report->slowness == Slowness::none) continue;
        // They would go on taking a slow master for the master.
        if (has_members_of_level_1()) return {};
        going.insert(member.id);
        if (!can_spare(going, *report)) going.erase(member.id);
    }
    return going;
}

}  // namespace sheepfold::membership
