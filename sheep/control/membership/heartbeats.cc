// The part of Membership that introduces this node to the others, and them to the failure detector.
#include "control/membership/admission.h"
#include "control/membership/codec.h"
#include "control/membership/membership.h"
#include "control/membership/timing.h"

namespace sheepfold::membership {

/// A copy of a running store must not be heard: it would pass for a restart.
bool Membership::is_mute() const {
    return stopped_ || disk_hangs_ || twin_since_;
}

bool Membership::is_introduced() const {
    // Whether this store has a place after a forced recovery shows only in the records.
    const auto has_forced = [this](const Report* peer) {
        return !state_.log.empty() && peer->generation > state_.self.generation;
    };
    return !twin_since_ && state_.detector.has_met_everyone() &&
           std::ranges::none_of(state_.detector.all_trusted(), has_forced);
}

void Membership::watch_for_twin() {
    const group::Announcement* twin = state_.detector.elder_twin();
    // A run that the cluster has admitted is the node, whatever the clocks say.
    if (twin == nullptr || state_.self.resumed_epoch) {
        twin_since_.reset();
    } else if (!twin_since_) {
        twin_since_ = state_.now;
    } else if (state_.now - *twin_since_ >= kSuspectAfter) {
        pb::Control::Refusal refusal;
        refusal.set_start(state_.self.member.start.value);
        refusal.set_cause(pb::Control::Refusal::COPIED_STORE);
        refusal.set_reason(
            copied_store_reason(fmt::format("the same node runs at {}", to_string(twin->address))));
        on_refusal(refusal);
    }
}

void Membership::send_beat(const Destination& to) {
    if (is_mute() || to.node == state_.id()) return;
    state_.effects.send_now.push_back({to, state_.message()});
    state_.effects.send_now.back().message.mutable_beat()->set_sent_at(state_.now.time_since_epoch().count());
}

void Membership::send_beat(NodeId to) {
    if (const auto address = state_.detector.address_of(to)) send_beat({to, *address});
}

void Membership::send_beats() {
    next_beat_ = state_.now + kBeatInterval;
    for (const Destination& to : state_.detector.destinations()) send_beat(to);
}

/// Tells those who should not wait for the next beat, and puts the report into every beat that is due.
void Membership::publish_report() {
    Report& self = state_.self;
    if (self != published_) {
        ++self.serial;
        const Report before = std::exchange(published_, self);
        if (self.intent != before.intent || self.rebuilding != before.rebuilding ||
            self.resumed_epoch != before.resumed_epoch || self.slowness != before.slowness) {
            send_beats();
        } else if (!state_.log.empty()) {
            if (const auto master = state_.planner().master()) send_beat(*master);
        }
    }
    if (state_.effects.send_now.empty()) return;
    const pb::Report report = encode_report(self);
    for (Envelope& envelope : state_.effects.send_now) {
        pb::Control& control = envelope.message;
        if (!control.has_beat() && !control.has_echo()) continue;
        pb::Control::Beat& beat = control.has_beat() ? *control.mutable_beat() : *control.mutable_echo();
        *beat.mutable_report() = report;
        if (!state_.log.empty() && state_.log.latest().level >= kLevel2)
            beat.set_catalog_sequence(state_.catalog.committed()->position.sequence);
    }
}

void Membership::on_beat(const pb::Control& control) {
    const pb::Control::Beat& beat = control.has_beat() ? control.beat() : control.echo();
    const Report report = decode_report(beat.report());
    const Destination sender{report.member.id, report.member.address};
    const Verdict verdict = judge(report, state_);
    if (verdict.kind == Verdict::Kind::refuse && !is_mute()) {
        state_.detector.dismiss(report.member.start);
        state_.effects.send_now.push_back({sender, state_.message()});
        pb::Control::Refusal& refusal = *state_.effects.send_now.back().message.mutable_refusal();
        refusal.set_start(report.member.start.value);
        refusal.set_cause(verdict.cause);
        refusal.set_reason(verdict.reason);
    }
    if (verdict.kind != Verdict::Kind::accept) return;

    stirred_ |= state_.detector.hear(report);
    if (control.has_echo()) {
        if (StartId(beat.to_start()) != state_.self.member.start) return;
        stirred_ |= state_.detector.hear_echo(report, Instant(Duration(beat.sent_at())));
    } else if (!is_mute()) {
        state_.effects.send_now.push_back({sender, state_.message()});
        pb::Control::Beat& echo = *state_.effects.send_now.back().message.mutable_echo();
        echo.set_sent_at(beat.sent_at());
        echo.set_to_start(report.member.start.value);
        // A run that we do not trust yet need not wait for our next round. The echo goes first, so it trusts
        // us by the time that this beat arrives, and the exchange ends.
        if (state_.detector.trusted(report.member) == nullptr &&
            !state_.detector.is_proven_dead(report.member)) {
            send_beat(sender);
        }
    }
    // A node that is out follows the catalog, so that it is ready to join. A member is never behind.
    const bool has_more_changes = report.epoch_hash == state_.self.epoch_hash &&
                                  beat.catalog_sequence() > state_.catalog.held().position.sequence;
    if (report.is_ahead_of(state_.self) || has_more_changes) fetch(report.member.id);
}

void Membership::on_refusal(const pb::Control::Refusal& refusal) {
    const Member& self = state_.self.member;
    if (StartId(refusal.start()) != self.start || stopped_) return;
    // Two clusters that meet in one group must not end each other.
    if (refusal.cause() == pb::Control::Refusal::OTHER_CLUSTER && state_.self.resumed_epoch) return;
    // Otherwise a copy that is started often enough would overtake the original.
    if (refusal.cause() == pb::Control::Refusal::COPIED_STORE && !state_.log.has_run(self)) {
        state_.effects.persist.push_back(
            identity_row(self.id, Incarnation(self.incarnation.value - 1), stored_level_));
    }
    stop(refusal.reason());
}

}  // namespace sheepfold::membership
