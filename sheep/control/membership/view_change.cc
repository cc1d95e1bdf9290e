#include "control/membership/view_change.h"

#include "control/catalog/whole.h"
#include "control/membership/proposal.h"
#include "control/membership/timing.h"
#include "proto/convert.h"

namespace sheepfold::membership {
namespace {

/// An order that could not be carried out by then must not strike later.
constexpr Duration kHurryTime = 10s;
}  // namespace

std::optional<pb::History> ViewChange::advance() {
    const Planner planner = state_->planner();
    if (state_->self.intent != Intent::stay || planner.master() != state_->id()) {
        phase_ = Phase::idle;
        quorum_since_.reset();
        return std::nullopt;
    }
    if (state_->knows_of_later_record()) return std::nullopt;
    if (phase_ == Phase::proposing && !forced()) {
        propose();
        return std::nullopt;
    }

    const Plan plan = planner.plan(forced());
    if (!planner.calls_for_change(plan)) {
        collect_acks(planner);
    } else if (may_begin(planner, plan)) {
        return collect_flushes(planner, plan);
    }
    return std::nullopt;
}

bool ViewChange::may_begin(const Planner& planner, const Plan& plan) {
    const std::optional<unsigned> max_bad = state_->log.latest().parameters.max_bad;
    if (plan.serving && max_bad && plan.members.size() <= *max_bad) return false;
    if (forced()) return true;
    if (phase_ == Phase::idle && state_->now < state_->absences.next_repeat() &&
        are_same_runs(plan.members, state_->log.latest().members)) {
        return false;
    }
    if (!planner.has_quorum()) {
        quorum_since_.reset();
        return false;
    }
    // Restarted voters of a cluster in memory never vote again, so there is nobody to wait for.
    if (!planner.needs_crash_recovery() || max_bad) return true;
    if (!state_->detector.has_met_everyone() && phase_ == Phase::idle) return false;
    if (!quorum_since_) quorum_since_ = state_->now;
    const Duration grace = std::chrono::seconds(planner.catalog.get(kRecoveryGrace));
    const auto is_lost = [&](const Member& voter) { return planner.catalog.lost.contains(voter.id); };
    return std::ranges::all_of(planner.absent_voters(), is_lost) || state_->now >= *quorum_since_ + grace ||
           state_->now < hurry_until_;
}

bool ViewChange::has_flushed(NodeId node) const {
    const Report* report = state_->detector.trusted(node);
    const auto answer = flushed_.find(node);
    return report != nullptr && answer != flushed_.end() && answer->second.start == report->member.start;
}

std::optional<pb::History> ViewChange::collect_flushes(const Planner& planner, const Plan& plan) {
    if (std::exchange(phase_, Phase::flushing) != Phase::flushing) asked_.clear();
    state_->flush();
    NodeSet answered;
    NodeSet wanted = planner.present_voters();
    for (const NodeId voter : wanted) {
        if (has_flushed(voter)) answered.insert(voter);
    }
    for (const Member& member : plan.members) wanted.insert(member.id);

    pb::Control flush = state_->message();
    *flush.mutable_flush()->mutable_catalog_position() = to_proto(state_->catalog.held().position);
    for (const NodeId node : wanted) {
        if (!has_flushed(node) && asked_.insert(node).second) state_->send(node, flush);
    }
    // Whoever answers has stored the latest record, so a store that later lacks it is known for a copy.
    const auto is_ready = [this](const Member& member) {
        return state_->detector.trusted(member) != nullptr && has_flushed(member.id);
    };
    if (!std::ranges::all_of(plan.members, is_ready)) return std::nullopt;
    const bool quorum = state_->log.electorate().is_quorum(answered, planner.restarted_voters());
    if (!quorum && (!forced() || planner.has_quorum())) return std::nullopt;

    std::optional<pb::History> value = make_value(planner.next_record(plan, state_->wall_time), !quorum);
    if (!quorum || !value) return value;

    proposal_ = value->SerializeAsString();
    phase_ = Phase::proposing;
    force_ = false;
    asked_.clear();
    propose();
    return std::nullopt;
}

std::optional<pb::History> ViewChange::make_value(EpochRecord record, bool by_force) const {
    Flushed newest{.step = state_->catalog.step()};
    for (const auto& [node, answer] : flushed_) {
        if (has_flushed(node) && answer.step.sequence() > newest.step.sequence()) newest = answer;
    }
    const catalog::CatalogPointer last = newest.whole ? newest.whole : state_->catalog.reach(newest.step);
    if (!last) return std::nullopt;
    const bool whole = state_->log.latest().level < kLevel2;
    return make_proposal(std::move(record), *last, by_force,
                         whole ? std::nullopt : std::optional(newest.step));
}

void ViewChange::propose() {
    for (const NodeId voter : state_->planner().present_voters()) {
        if (!asked_.insert(voter).second) continue;
        pb::Control control = state_->message();
        *control.mutable_vote() = Consensus::proposal(proposal_);
        state_->send(voter, control);
    }
}

void ViewChange::on_flushed(NodeId from, StartId start, const pb::Control::Flushed& answer) {
    Flushed flushed{.start = start, .step = answer.step()};
    if (!answer.newer_catalog().empty()) {
        auto catalog = catalog::decode_whole(answer.newer_catalog());
        if (!catalog || catalog->position.epoch != state_->log.epoch()) return;
        flushed.step.set_sequence(catalog->position.sequence);
        flushed.whole = std::make_shared<catalog::Catalog>(std::move(*catalog));
    }
    flushed_[from] = std::move(flushed);
}

void ViewChange::collect_acks(const Planner& planner) {
    if (resumed_) return;
    const std::vector<Member>& members = state_->log.latest().members;
    std::optional<pb::Control> view;
    for (const Member& member : members) {
        if (acked_.contains(member.id) || !shown_view_.insert(member.id).second) continue;
        if (!view) *view.emplace(state_->message()).mutable_view() = state_->latest_history();
        state_->send(member.id, *view);
    }
    if (acked_.size() < members.size()) return;
    if (state_->now < state_->installed_at + kLeaseWait && planner.may_have_lease_holder(lapsed_)) return;
    resumed_ = true;
    for (const Member& member : members) state_->send(member.id, resume_message());
}

void ViewChange::on_view_ack(NodeId from, StartId start, const std::set<StartId>& lapsed) {
    if (!state_->log.latest().includes({.id = from, .start = start})) return;
    for (const StartId run : lapsed) lapsed_[run].insert(from);
    // A member repeats its ack until RESUME comes.
    if (!acked_.insert(from).second && resumed_ && !state_->self.flushed)
        state_->send(from, resume_message());
}

pb::Control ViewChange::resume_message() const {
    pb::Control control = state_->message();
    control.mutable_resume();
    return control;
}

void ViewChange::resend() {
    asked_.clear();
    shown_view_.clear();
}

void ViewChange::hurry(bool force) {
    hurry_until_ = state_->now + kHurryTime;
    force_ = force && !state_->planner().has_quorum();
}

}  // namespace sheepfold::membership
