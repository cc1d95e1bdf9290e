#include "control/membership/membership.h"

#include "control/catalog/whole.h"
#include "control/membership/proposal.h"
#include "control/membership/timing.h"
#include "proto/convert.h"
#include "sheepfold/wire/frame.h"

namespace sheepfold::membership {
namespace {

std::set<StartId> starts_in(const pb::Control::Starts& message) {
    std::set<StartId> starts;
    for (const std::uint64_t start : message.starts()) starts.emplace(start);
    return starts;
}

}  // namespace

Membership::Membership(const Member& self, const Software& software, Moment start, Stored stored)
    : state_(self, software, start.wall_time, start.now, stored),
      stored_ballot_(std::move(stored.ballot)),
      stored_level_(stored.level),
      published_(state_.self),
      last_tick_(start.now),
      next_beat_(start.now),
      next_resend_(start.now) {}

void Membership::set_time(Moment moment) {
    const Duration gap = moment.now - state_.now;
    state_.now = moment.now;
    state_.wall_time = moment.wall_time;
    state_.detector.advance(moment.now);
    if (gap > 2 * kTick) state_.detector.excuse(gap - kTick);
}

void Membership::tick(Observations seen) {
    stirred_ = true;
    disk_hangs_ = seen.disk_hangs;
    state_.self.stalls = std::move(seen.stalls);
    state_.proven = std::move(seen.proven);
    slowness_policy_.review();
    const Duration elapsed = state_.now - std::exchange(last_tick_, state_.now);
    if (state_.serves()) state_.absences.note_service(state_.log.latest(), std::min(elapsed, kSuspectAfter));
    state_.describe_reach();
    watch_for_twin();
    if (state_.now >= next_beat_) send_beats();
    if (state_.now >= next_resend_) resend();
}

void Membership::resend() {
    next_resend_ = state_.now + kResendInterval;
    view_change_.resend();
    formatting_.resend();
    departure_.resend();
    state_.catalog.resend();
    if (consensus_) consensus_->resend();
    if (!state_.serves()) acknowledge_view();
}

void Membership::set_presence(const group::Presence& presence) {
    stirred_ = true;
    const std::set<Destination> known = state_.detector.destinations();
    state_.detector.set_presence(presence);
    watch_for_twin();
    for (const Destination& to : state_.detector.destinations()) {
        if (!known.contains(to) || state_.detector.trusted(to.node) == nullptr) send_beat(to);
    }
}

void Membership::receive(const pb::Control& control) {
    if (stopped_) return;
    if (control.has_beat() || control.has_echo()) return on_beat(control);
    if (control.has_refusal()) return on_refusal(control.refusal());

    const NodeId from(from_proto(control.from()));
    const Report* sender = state_.detector.last_report(from);
    if (sender == nullptr || sender->member.start != StartId(control.from_start())) return;
    stirred_ = true;
    switch (control.kind_case()) {
        case pb::Control::kFetch: return on_fetch(from, Epoch(control.fetch()), control.wish());
        case pb::Control::kHistory: return on_history(from, control);
        case pb::Control::kView: return on_view(from, control);
        case pb::Control::kShutDown: return departure_.shut_down(starts_in(control.shut_down()));
        case pb::Control::kFormat:
            return formatting_.on_request(from, ClusterId(from_proto(control.format())));
        case pb::Control::kConsent: return formatting_.on_consent(from, control.consent());
        case pb::Control::kEvict:
            if (starts_in(control.evict()).contains(state_.self.member.start)) departure_.leave();
            return;
        default: break;
    }

    const Epoch epoch(control.epoch());
    if (epoch > state_.log.epoch()) {
        early_[from] = control;
        fetch(from);
    } else if (epoch < state_.log.epoch()) {
        send_beat(from);
    } else if (epoch && control.epoch_hash() == state_.log.hash()) {
        dispatch(from, control);
    }
}

/// For messages between nodes with the same latest record.
void Membership::dispatch(NodeId from, const pb::Control& control) {
    const StartId start(control.from_start());
    switch (control.kind_case()) {
        case pb::Control::kFlush: return on_flush(from, control.flush());
        case pb::Control::kFlushed: return view_change_.on_flushed(from, start, control.flushed());
        case pb::Control::kVote: return on_vote(from, control.vote());
        case pb::Control::kViewAck:
            return view_change_.on_view_ack(from, start, starts_in(control.view_ack()));
        case pb::Control::kResume: return on_resume(from);
        case pb::Control::kHurry: return view_change_.hurry(control.hurry());
        case pb::Control::kCatalog:
            // The master sends it after RESUME and on the same link, so that RESUME was lost.
            if (control.catalog().has_append()) on_resume(from);
            state_.catalog.receive(from, control.catalog());
            return collect_catalog();
        default: break;
    }
}

void Membership::on_flush(NodeId from, const pb::Control::Flush& flush) {
    state_.flush();
    pb::Control answer = state_.message();
    pb::Control::Flushed& flushed = *answer.mutable_flushed();
    if (state_.catalog.held().position > from_proto(flush.catalog_position())) {
        if (state_.log.latest().level < kLevel2) {
            flushed.set_newer_catalog(catalog::encode_whole(state_.catalog.held()));
        } else {
            *flushed.mutable_step() = state_.catalog.step();
        }
    }
    state_.send(from, answer);
}

void Membership::on_vote(NodeId from, const pb::Vote& vote) {
    if (!state_.log.electorate().may_vote(state_.self.member)) return;
    state_.flush();
    const bool offers_value = !vote.value().empty() && vote.kind() != pb::Vote::DECIDE;
    if (offers_value && !can_vouch_for(vote.value(), state_.log, state_.catalog)) return;
    if (vote.kind() == pb::Vote::PROPOSE) proposer_ = from;
    if (!consensus_) consensus_.emplace(state_.id(), state_.log.electorate(), stored_ballot_, suspicions());
    consensus_->receive(from, vote);
    collect_consensus();
}

void Membership::acknowledge_view() {
    if (state_.self.flushed) return;
    pb::Control ack = state_.message();
    pb::Control::Starts& lapsed = *ack.mutable_view_ack();
    const EpochLog& log = state_.log;
    Epoch served(log.epoch().value - 1);
    while (served && !log.at(served)->serving) served = Epoch(served.value - 1);
    for (const Member& run : served ? std::span(log.at(served)->members) : std::span<const Member>()) {
        if (!log.latest().includes(run) && state_.detector.has_let_lease_lapse(run.id))
            lapsed.add_starts(run.start.value);
    }
    state_.send(state_.log.latest().members.front().id, ack);
}

void Membership::on_resume(NodeId from) {
    if (state_.self.flushed || state_.serves() || from != state_.log.latest().members.front().id) return;
    state_.self.resumed_epoch = state_.log.epoch();
    state_.catalog.resume(state_.log.latest());
}

Suspicions Membership::suspicions() const {
    const Planner planner = state_.planner();
    Suspicions suspicions;
    if (!state_.log.electorate().remembers()) suspicions.restarted = planner.restarted_voters();
    for (const Member& voter : state_.log.electorate().voters()) {
        // A slow voter's answers count, but no round waits for it to lead.
        if (voter.id != state_.id() && state_.spared.contains(voter.id)) continue;
        if (const Report* report = planner.voting_run(voter))
            suspicions.trusted[voter.id] = report->member.incarnation;
    }
    return suspicions;
}

void Membership::collect_consensus() {
    Consensus::Effects effects = consensus_->take_effects();
    if (effects.persist) state_.persist(ballot_row(state_.log.epoch().next(), *effects.persist));
    for (auto& [to, vote] : effects.send) {
        pb::Control control = state_.message();
        *control.mutable_vote() = std::move(vote);
        state_.send(to, control);
    }
    if (!effects.decided) return;
    if (const auto value = wire::parse<pb::History>(*effects.decided)) install(*value);
}

void Membership::collect_catalog() {
    catalog::Replicator::Effects effects = state_.catalog.take_effects();
    for (RowChange& row : effects.persist) state_.persist(std::move(row));
    // In the same batch, so no older sheep opens a store that has acknowledged a level above its own.
    if (const Level level = state_.catalog.held().level;
        level > stored_level_ && !state_.log.latest().parameters.in_memory()) {
        stored_level_ = level;
        state_.persist(identity_row(state_.id(), state_.self.member.incarnation, level));
    }
    for (auto& [to, message] : effects.send) {
        pb::Control control = state_.message();
        *control.mutable_catalog() = std::move(message);
        state_.send(to, control);
    }
    if (effects.outcome) state_.effects.outcome = std::move(effects.outcome);
}

void Membership::step() {
    collect_catalog();
    if (consensus_) {
        consensus_->observe(suspicions());
        collect_consensus();
    }
    departure_.advance();
    if (is_mute()) return;
    if (const auto first = formatting_.advance()) install(*first);
    if (state_.log.empty()) return;
    if (const auto forced = view_change_.advance()) install(*forced);
}

Effects Membership::take_effects() {
    while (std::exchange(stirred_, false) && !stopped_) step();
    state_.self.fetching_catalog = state_.catalog.is_fetching_snapshot();
    publish_report();
    if (state_.effects.stop) stopped_ = true;
    return std::exchange(state_.effects, {});
}

void Membership::stop(std::string_view reason) {
    if (std::exchange(stopped_, true)) return;
    state_.flush();
    state_.effects.stop = fail(Code::failed, "{}", reason);
}

void Membership::format(const FormatOrder& order) {
    stirred_ = true;
    formatting_.begin(order);
}

void Membership::request(catalog::Order order) {
    state_.catalog.request(std::move(order));
    collect_catalog();
}

void Membership::withdraw() {
    formatting_.abandon();
    state_.catalog.withdraw();
}

void Membership::end_epoch() {
    stirred_ = true;
    state_.flush();
}

void Membership::set_needs(const Needs& needs) {
    stirred_ = true;
    state_.self.awaited = needs.awaited;
    state_.self.rebuilding = needs.rebuilding;
    state_.self.member.excused = needs.excused;
}

void Membership::set_disks(const Member& run) {
    stirred_ = true;
    Member& own = state_.self.member;
    if (own.absent_disks != run.absent_disks) {
        state_.self.catching_up = true;
        state_.self.rebalancing = false;
        state_.flush();
    }
    own.weight = run.weight;
    own.absent_disks = run.absent_disks;
    own.diskless = run.diskless;
    own.classes = run.classes;
}

void Membership::caught_up() {
    state_.self.catching_up = false;
    state_.self.rebalancing = true;
}

void Membership::hurry(bool force) {
    const std::optional<NodeId> master = state_.planner().master();
    pb::Control order = state_.message();
    order.set_hurry(force);
    if (master) state_.send(*master, order);
}

void Membership::evict(const Member& run) {
    pb::Control order = state_.message();
    order.mutable_evict()->add_starts(run.start.value);
    state_.send(run.id, order);
}

void Membership::leave() {
    stirred_ = true;
    departure_.leave();
}

void Membership::shut_down() {
    stirred_ = true;
    std::set<StartId> runs;
    for (const Report* report : state_.detector.all_trusted()) runs.insert(report->member.start);
    departure_.shut_down(std::move(runs));
}

void Membership::drained() {
    stirred_ = true;
    departure_.drained();
}

}  // namespace sheepfold::membership
