#include "control/membership/consensus.h"

#include "sheepfold/base/invariant.h"

namespace sheepfold::membership {

Consensus::Consensus(NodeId self, Electorate electorate, Ballot stored, Suspicions suspicions)
    : self_(self),
      electorate_(std::move(electorate)),
      ballot_(std::move(stored)),
      suspicions_(std::move(suspicions)) {
    INVARIANT(find_member(electorate_.voters(), self_) != nullptr && suspicions_.trusted.contains(self_));
    enter_round(std::max<std::uint64_t>(ballot_.round, 1));
}

pb::Vote Consensus::proposal(std::string value) {
    pb::Vote vote;
    vote.set_kind(pb::Vote::PROPOSE);
    vote.set_value(std::move(value));
    return vote;
}

NodeId Consensus::coordinator_of(std::uint64_t round) const {
    return electorate_.voters()[(round - 1) % electorate_.voters().size()].id;
}

void Consensus::enter_round(std::uint64_t at_least) {
    std::uint64_t round = at_least;
    while (!suspicions_.trusted.contains(coordinator_of(round))) ++round;
    // Round 1 needs no promise: no earlier round can be shut out.
    if (std::exchange(ballot_.round, round) != round && round > 1) store();
    const NodeId coordinator = coordinator_of(round);
    coordinator_incarnation_ = suspicions_.trusted.at(coordinator);
    last_sent_.clear();
    best_ = {};

    if (coordinator != self_) {
        phase_ = Phase::following;
        if (round > 1) send(coordinator, make(pb::Vote::WAKEUP, 0));
    } else if (ballot_.adopted_in == round) {
        // After a restart. The round must never have a second value.
        begin_gathering(Phase::gathering_acks);
    } else if (round == 1) {
        lock_estimate();
    } else {
        begin_gathering(Phase::gathering_estimates);
    }
}

void Consensus::begin_gathering(Phase phase) {
    phase_ = phase;
    ++attempt_;
    answered_.clear();
    const bool acks = phase == Phase::gathering_acks;
    pb::Vote vote = make(acks ? pb::Vote::NEW_ESTIMATE : pb::Vote::NEW_ROUND, attempt_);
    if (acks) vote.set_value(ballot_.estimate);
    for (const Member& voter : electorate_.voters()) send(voter.id, vote);
}

/// Takes the most recently adopted estimate of a quorum: a value that was ever locked is among those.
void Consensus::lock_estimate() {
    if (!best_.estimate.empty() && (best_.adopted_in > 0 || ballot_.estimate.empty())) {
        ballot_.estimate = best_.estimate;
    }
    if (ballot_.estimate.empty()) {
        phase_ = Phase::awaiting_proposal;
        return;
    }
    ballot_.adopted_in = ballot_.round;
    store();
    begin_gathering(Phase::gathering_acks);
}

void Consensus::receive(NodeId from, const pb::Vote& vote) {
    if (decision_) {
        if (vote.kind() == pb::Vote::DECIDE || vote.kind() == pb::Vote::ACK) return;
        pb::Vote answer = make(pb::Vote::DECIDE, 0);
        answer.set_value(*decision_);
        effects_.send.emplace_back(from, std::move(answer));
        return;
    }
    if (vote.kind() == pb::Vote::PROPOSE) return take_proposal(vote.value());
    if (vote.kind() == pb::Vote::DECIDE) return decide(vote.value());
    if (vote.round() == 0 || find_member(electorate_.voters(), from) == nullptr) return;

    if (vote.round() > ballot_.round) enter_round(vote.round());
    if (vote.round() < ballot_.round) {
        // The sender may be waiting for us in a round that we have left.
        effects_.send.emplace_back(from, make(pb::Vote::WAKEUP, 0));
    } else if (vote.kind() == pb::Vote::NEW_ROUND || vote.kind() == pb::Vote::NEW_ESTIMATE) {
        if (from == coordinator_of(ballot_.round)) answer_coordinator(vote);
    } else {
        count_answer(from, vote);
    }
}

void Consensus::take_proposal(const std::string& value) {
    if (ballot_.adopted_in > 0) return;
    ballot_.estimate = value;
    if (phase_ == Phase::awaiting_proposal) lock_estimate();
}

void Consensus::answer_coordinator(const pb::Vote& vote) {
    pb::Vote answer =
        make(vote.kind() == pb::Vote::NEW_ROUND ? pb::Vote::ESTIMATE : pb::Vote::ACK, vote.attempt());
    if (vote.kind() == pb::Vote::NEW_ROUND) {
        answer.set_adopted_in(ballot_.adopted_in);
        answer.set_value(ballot_.estimate);
    } else if (ballot_.adopted_in != ballot_.round) {
        ballot_.estimate = vote.value();
        ballot_.adopted_in = ballot_.round;
        store();
    }
    // A lost answer comes again when the coordinator repeats its question.
    effects_.send.emplace_back(coordinator_of(ballot_.round), std::move(answer));
}

void Consensus::count_answer(NodeId from, const pb::Vote& vote) {
    if (vote.attempt() != attempt_) return;
    if (vote.kind() == pb::Vote::ESTIMATE && phase_ == Phase::gathering_estimates) {
        answered_.insert(from);
        if (vote.adopted_in() > best_.adopted_in || best_.estimate.empty()) {
            best_ = {.adopted_in = vote.adopted_in(), .estimate = vote.value()};
        }
        if (answered_by_quorum()) lock_estimate();
    } else if (vote.kind() == pb::Vote::ACK && phase_ == Phase::gathering_acks) {
        answered_.insert(from);
        if (!answered_by_quorum()) return;
        pb::Vote decision = make(pb::Vote::DECIDE, 0);
        decision.set_value(ballot_.estimate);
        for (const Member& voter : electorate_.voters()) {
            if (voter.id != self_) effects_.send.emplace_back(voter.id, decision);
        }
        decide(ballot_.estimate);
    }
}

bool Consensus::answered_by_quorum() const {
    return electorate_.is_quorum(answered_, suspicions_.restarted);
}

void Consensus::decide(const std::string& value) {
    decision_ = effects_.decided = value;
    last_sent_.clear();
}

void Consensus::observe(Suspicions suspicions) {
    const std::size_t restarted_before = suspicions_.restarted.size();
    suspicions.restarted.merge(suspicions_.restarted);
    suspicions_ = std::move(suspicions);
    if (decision_) return;

    const auto coordinator = suspicions_.trusted.find(coordinator_of(ballot_.round));
    if (coordinator == suspicions_.trusted.end() || coordinator->second != coordinator_incarnation_) {
        enter_round(ballot_.round + 1);
    } else if (!electorate_.remembers() && suspicions_.restarted.size() > restarted_before &&
               (phase_ == Phase::gathering_estimates || phase_ == Phase::gathering_acks)) {
        // The threshold has dropped, which is safe only for answers given from now on.
        begin_gathering(phase_);
    }
}

void Consensus::resend() {
    for (const auto& [to, vote] : last_sent_) effects_.send.emplace_back(to, vote);
    // A follower that has adopted a value keeps asking, in case only the decision was lost.
    if (!decision_ && last_sent_.empty() && phase_ == Phase::following) {
        effects_.send.emplace_back(coordinator_of(ballot_.round), make(pb::Vote::WAKEUP, 0));
    }
}

pb::Vote Consensus::make(pb::Vote::Kind kind, std::uint64_t attempt) const {
    pb::Vote vote;
    vote.set_kind(kind);
    vote.set_round(ballot_.round);
    vote.set_attempt(attempt);
    return vote;
}

void Consensus::send(NodeId to, const pb::Vote& vote) {
    last_sent_[to] = vote;
    effects_.send.emplace_back(to, vote);
}

void Consensus::store() {
    if (electorate_.remembers()) effects_.persist = ballot_;
}

}  // namespace sheepfold::membership
