#include "control/membership/planner.h"

#include "control/membership/absentees.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::membership {

const Report* Planner::voting_run(const Member& voter) const {
    return log.electorate().remembers() ? detector.trusted(voter.id) : detector.trusted(voter);
}

bool Planner::has_restarted(const Member& voter) const {
    const Report* report = detector.last_report(voter.id);
    return report != nullptr && report->member.incarnation > voter.incarnation;
}

NodeSet Planner::present_voters() const {
    NodeSet present;
    for (const Member& voter : log.electorate().voters()) {
        if (voting_run(voter) != nullptr) present.insert(voter.id);
    }
    return present;
}

NodeSet Planner::restarted_voters() const {
    NodeSet restarted;
    for (const Member& voter : log.electorate().voters()) {
        if (has_restarted(voter)) restarted.insert(voter.id);
    }
    return restarted;
}

std::vector<Member> Planner::absent_voters() const {
    std::vector<Member> absent = log.electorate().voters();
    const NodeSet present = present_voters();
    std::erase_if(absent, [&](const Member& voter) { return present.contains(voter.id); });
    return absent;
}

bool Planner::has_quorum() const {
    return log.electorate().has_quorum([this](const Member& voter) { return voting_run(voter) != nullptr; },
                                       [this](const Member& voter) { return has_restarted(voter); });
}

bool Planner::quorum_runs_as_recorded() const {
    return log.electorate().has_quorum(
        [this](const Member& voter) { return detector.trusted(voter) != nullptr; },
        [this](const Member& voter) { return has_restarted(voter); });
}

/// The few who still reach a stranded node would defer to it for ever, and the others to them. A node whose
/// own quorum is new gives it time to see that quorum too.
bool Planner::may_lead(NodeId node) const {
    const Report* report = detector.last_report(node);
    return !has_long_had_quorum || report == nullptr || !report->stranded;
}

bool Planner::is_live(const Member& member) const {
    const Report* report = detector.last_report(member.id);
    return !detector.suspects(member) && !set_aside.contains(member.id) &&
           (report == nullptr || report->intent != Intent::leave);
}

bool Planner::needs_crash_recovery() const {
    if (log.latest().serving && !quorum_runs_as_recorded()) return true;
    return std::ranges::none_of(log.latest().members,
                                [this](const Member& m) { return is_live(m) && may_lead(m.id); });
}

std::optional<NodeId> Planner::master() const {
    if (!needs_crash_recovery()) {
        for (const Member& member : log.latest().members) {
            if (is_live(member) && may_lead(member.id)) return member.id;
        }
    }
    for (const Report* report : detector.all_trusted()) {
        if (report->base_epoch && may_join(*report) && may_lead(report->member.id)) return report->member.id;
    }
    return std::nullopt;
}

std::vector<const Report*> Planner::leave_nodes() const {
    const auto leader = master();
    if (!leader || !needs_crash_recovery()) return {};
    std::vector<const Report*> nodes = detector.all_trusted();
    const Epoch base = detector.last_report(*leader)->base_epoch;
    std::erase_if(nodes, [base](const Report* report) { return report->base_epoch == base; });
    return nodes;
}

bool Planner::may_join(const Report& report) const {
    return report.intent == Intent::stay && report.software.level >= catalog.level &&
           !catalog.lost.contains(report.member.id) && !set_aside.contains(report.member.id);
}

bool Planner::is_held_out(NodeId node) const {
    const Report* report = detector.trusted(node);
    const bool slow = report != nullptr && report->slowness != Slowness::none;
    return (slow || absences.is_unstable(node, catalog, now)) && quorum_runs_as_recorded();
}

bool Planner::is_welcome(const Member& joiner, const std::vector<Member>& members) const {
    // Peering needs every member, so one that only beats would stop all I/O. After a crash there is none yet.
    const bool must_prove = (log.latest().serving || self.resumed_epoch) && !needs_crash_recovery() &&
                            log.latest().member(joiner.id) == nullptr;
    if (must_prove && !proven.contains(joiner.start)) return false;
    // Nobody stops serving for a node that has yet to fetch the catalog.
    const Report& report = *detector.last_report(joiner.id);
    const bool is_behind = report.fetching_catalog || (log.latest().serving && report.epoch < log.epoch());
    if (must_prove && is_behind && log.latest().level >= kLevel2) return false;
    return !is_held_out(joiner.id) || (is_needed(joiner.id, members) && absences.has_paused(joiner.id, now));
}

bool Planner::is_needed(NodeId node, const std::vector<Member>& members) const {
    std::vector<Member> with_it = members;
    with_it.push_back(detector.last_report(node)->member);
    const auto gains_a_zone = [&](const auto& entry) {
        const Redundancy& pool = entry.second;
        return is_short_of_zones(pool, members, catalog) &&
               count_zones(with_it, pool.disk_class) > count_zones(members, pool.disk_class);
    };
    if (std::ranges::any_of(catalog.redundancies, gains_a_zone)) return true;
    return std::ranges::any_of(members, [&](const Member& member) {
        const Report* report = detector.trusted(member);
        return report != nullptr && report->awaited.contains(node);
    });
}

std::vector<Member> Planner::continuing_members() const {
    std::vector<Member> members{self.member};
    if (needs_crash_recovery()) {
        for (const Report* report : detector.all_trusted()) {
            const bool waits_with_us = report != &self && report->base_epoch == self.base_epoch;
            if (waits_with_us && may_join(*report) && members.size() < kMaxNodes)
                members.push_back(report->member);
        }
    } else {
        for (const Member& member : log.latest().members) {
            if (member.id != self.member.id && is_live(member)) members.push_back(member);
        }
    }
    restore_mesh(members);
    return members;
}

Plan Planner::plan(bool everyone) const {
    Plan next{.members = continuing_members()};
    const auto fits_in = [&](const Report* report) {
        const Member& joiner = report->member;
        return next.members.size() < kMaxNodes && may_join(*report) && meshes_with(joiner, next.members) &&
               is_welcome(joiner, next.members);
    };
    // One node joins an epoch, and none joins the first epoch of a recovery.
    std::size_t places = needs_crash_recovery() ? 0 : 1;
    if (everyone) places = kMaxNodes;
    next.serving = true;
    for (const Report* report : detector.all_trusted()) {
        if (!fits_in(report)) continue;
        if (places == 0) {
            next.serving = false;
            break;
        }
        --places;
        next.members.push_back(report->member);
    }
    for (Member& member : next.members) {
        const Report* report = detector.last_report(member.id);
        if (report != nullptr && report->member.start == member.start) member = report->member;
        if (catalog.drained.contains(member.id)) member.weight = 0;
    }
    next.leave = leave_list(next.members);
    return next;
}

std::vector<Member> Planner::leave_list(const std::vector<Member>& members) const {
    std::vector<Member> leave = log.latest().leave;
    leave.insert(leave.end(), log.latest().members.begin(), log.latest().members.end());
    std::erase_if(leave, [&](const Member& node) {
        const bool replaced = detector.trusted(node.id) == nullptr &&
                              std::ranges::find(members, node.address, &Member::address) != members.end();
        return find_member(members, node.id) != nullptr || replaced || catalog.lost.contains(node.id) ||
               catalog.drained.contains(node.id) || absences.has_outstayed_grace(node.id, catalog);
    });
    return leave;
}

bool Planner::calls_for_change(const Plan& plan) const {
    const EpochRecord& latest = log.latest();
    if (!latest.serving || plan.members != latest.members || plan.leave != latest.leave) return true;
    if (latest.level < catalog.level) return true;
    const auto has_flushed = [&](const Member& member) {
        const Report* report = detector.trusted(member);
        return report != nullptr && report->epoch == latest.number && report->flushed;
    };
    return std::ranges::any_of(latest.members, has_flushed) ||
           std::ranges::any_of(catalog.redundancies,
                               [&](const auto& entry) { return entry.second.since > latest.number; });
}

EpochRecord Planner::next_record(const Plan& plan, WallTime time) const {
    const SealedRecord& latest = log.latest();
    return {.parameters = latest.parameters,
            .generation = latest.generation,
            .number = latest.number.next(),
            .time = time,
            .previous_hash = latest.hash,
            .members = plan.members,
            .leave = plan.leave,
            .tie_breaker =
                plan.serving ? choose_tie_breaker(plan.members, latest.tie_breaker) : latest.tie_breaker,
            .serving = plan.serving};
}

bool Planner::may_have_lease_holder(const LapsedLeases& lapsed) const {
    // Whoever sent a RESUME had waited out the leases of all earlier epochs.
    Epoch since(1);
    for (const Report* report : detector.all_trusted()) {
        if (report->resumed_epoch < log.epoch()) since = std::max(since, report->resumed_epoch);
    }
    const auto has_stopped = [&](const Member& run, Epoch epoch) {
        // A lease takes the echo of a node in every quorum, and these will never echo that epoch again.
        if (const auto found = lapsed.find(run.start);
            found != lapsed.end() && Electorate(*log.at(epoch)).is_quorum(found->second, {}))
            return true;
        if (detector.is_proven_dead(run) || log.last_runs().at(run.id).incarnation > run.incarnation)
            return true;
        const Report* report = detector.last_report(run.id);
        return log.latest().includes(run) ||
               (report != nullptr && (report->epoch > epoch || (report->epoch == epoch && report->flushed) ||
                                      report->intent == Intent::leave));
    };
    for (Epoch epoch = since; epoch < log.epoch(); epoch = epoch.next()) {
        const EpochRecord& record = *log.at(epoch);
        if (!record.serving) continue;
        if (!std::ranges::all_of(record.members,
                                 [&](const Member& run) { return has_stopped(run, epoch); })) {
            return true;
        }
    }
    return false;
}

NodeId choose_tie_breaker(const std::vector<Member>& voters, NodeId current) {
    if (find_member(voters, current) != nullptr) return current;
    return std::ranges::max_element(voters, {}, &Member::address)->id;
}

}  // namespace sheepfold::membership
