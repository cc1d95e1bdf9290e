#pragma once

#include <optional>
#include <vector>

#include "control/catalog/catalog.h"
#include "control/membership/absence_tracker.h"
#include "control/membership/detector.h"
#include "control/membership/epoch_log.h"

namespace sheepfold::membership {

/// For each dropped run, the members of the latest record whose last echo to it is older than a lease.
using LapsedLeases = std::map<StartId, NodeSet>;

/// Who is to be in the next epoch.
struct Plan {
    std::vector<Member> members;
    std::vector<Member> leave;
    bool serving = false;
};

/// What one node of a formatted cluster knows at one moment, and the rules that follow from it: who is the
/// master, and what the master should do. Safety never needs two nodes to agree on these.
struct Planner {
    const Report& self;
    const EpochLog& log;
    const Detector& detector;
    const AbsenceTracker& absences;
    const catalog::Catalog& catalog;
    Instant now;
    bool has_long_had_quorum = false;
    /// Members may lack copies in the latest epoch, and not have said so yet.
    bool epoch_is_young = false;
    /// What `obstacles` has long said, or `spared`. These nodes are treated as absent, except as voters.
    const NodeSet& set_aside;
    /// Runs that have just answered a large message of this node.
    const std::set<StartId>& proven;

    /// Null unless the voter is trusted, in whatever incarnation may vote.
    [[nodiscard]] const Report* voting_run(const Member& voter) const;
    [[nodiscard]] NodeSet present_voters() const;
    [[nodiscard]] NodeSet restarted_voters() const;
    [[nodiscard]] std::vector<Member> absent_voters() const;
    [[nodiscard]] bool has_quorum() const;
    /// No member of the latest epoch can carry on from it, so the next members are picked anew.
    [[nodiscard]] bool needs_crash_recovery() const;
    [[nodiscard]] std::optional<NodeId> master() const;
    /// In crash recovery: those present who started from another record than the master.
    [[nodiscard]] std::vector<const Report*> leave_nodes() const;
    /// It keeps dropping out or is slow, and so joins only if it is needed.
    [[nodiscard]] bool is_held_out(NodeId node) const;
    /// Nodes without which more others would have a full mesh. The master never drops itself, and no joiner
    /// displaces a member, so lasting cuts would otherwise leave the cluster smaller than it could be.
    [[nodiscard]] NodeSet obstacles() const;
    /// The slow members without which a quorum, `min-copies` and a current copy of everything remain.
    [[nodiscard]] NodeSet spared() const;
    /// Says why I/O would not go on if these members stopped.
    [[nodiscard]] Result<> can_do_without(const NodeSet& going) const;
    [[nodiscard]] bool has_members_of_level_1() const;
    /// For writes.
    [[nodiscard]] bool has_too_few_zones(const std::vector<Member>& members) const;
    [[nodiscard]] bool meshes_with(const Member& node, const std::vector<Member>& members) const;

    /// For the master. With `everyone`, all who are present become members at once.
    [[nodiscard]] Plan plan(bool everyone) const;
    /// Whether the latest epoch cannot go on as it is.
    [[nodiscard]] bool calls_for_change(const Plan& plan) const;
    [[nodiscard]] EpochRecord next_record(const Plan& plan, WallTime time) const;
    /// Whether a run that has been dropped could still be serving reads under its lease.
    [[nodiscard]] bool may_have_lease_holder(const LapsedLeases& lapsed) const;

private:
    [[nodiscard]] bool quorum_runs_as_recorded() const;
    [[nodiscard]] bool has_restarted(const Member& voter) const;
    [[nodiscard]] bool may_lead(NodeId node) const;
    [[nodiscard]] bool is_live(const Member& member) const;
    [[nodiscard]] bool may_join(const Report& report) const;
    [[nodiscard]] bool is_welcome(const Member& joiner, const std::vector<Member>& members) const;

    /// `last` is the latest of `going` to be added.
    [[nodiscard]] bool can_spare(const NodeSet& going, const Report& last) const;
    [[nodiscard]] bool keeps_a_current_copy(const NodeSet& going, const Report& last) const;
    [[nodiscard]] bool is_needed(NodeId node, const std::vector<Member>& members) const;
    [[nodiscard]] bool cannot_reach(const Member& from, const Member& to) const;
    [[nodiscard]] std::vector<Member> continuing_members() const;
    void restore_mesh(std::vector<Member>& members) const;
    [[nodiscard]] std::vector<Member> leave_list(const std::vector<Member>& members) const;
};

/// The tie-breaker keeps its role while it is a voter. Otherwise the highest address takes it.
NodeId choose_tie_breaker(const std::vector<Member>& voters, NodeId current);

}  // namespace sheepfold::membership
