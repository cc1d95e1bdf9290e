#include "control/membership/departure.h"

#include "control/membership/timing.h"

namespace sheepfold::membership {

void Departure::leave() {
    if (state_.self.intent != Intent::stay) return;
    state_.flush();
    state_.self.intent = Intent::leave;
    deadline_ = state_.now + kFarewellTime;
}

void Departure::shut_down(std::set<StartId> runs) {
    if (state_.self.intent != Intent::stay || !runs.contains(state_.self.member.start)) return;
    state_.self.intent = Intent::draining;
    deadline_ = state_.now + kFarewellTime;
    stopping_ = std::move(runs);
    resend();
}

void Departure::drained() {
    if (state_.self.intent == Intent::draining) state_.self.intent = Intent::drained;
}

bool Departure::is_released_by(const EpochRecord& record) {
    if (state_.self.intent != Intent::leave || !record.serving || record.includes(state_.self.member))
        return false;
    released_by_ = record.number;
    return true;
}

void Departure::resend() {
    if (stopping_.empty()) return;
    pb::Control order = state_.message();
    for (const StartId start : stopping_) order.mutable_shut_down()->add_starts(start.value);
    for (const Report* report : state_.detector.all_trusted()) {
        if (report->intent == Intent::stay && stopping_.contains(report->member.start)) {
            state_.send(report->member.id, order);
        }
    }
}

bool Departure::may_end() const {
    const std::vector<const Report*> present = state_.detector.all_trusted();
    if (state_.self.intent != Intent::leave) {
        return std::ranges::none_of(present, [this](const Report* report) {
            return stopping_.contains(report->member.start) &&
                   (report->intent == Intent::stay || report->intent == Intent::draining);
        });
    }
    if (state_.log.empty() || !state_.log.electorate().may_vote(state_.self.member)) return true;
    // Until another node has the record, it might be lost with us and leave the rest without a quorum.
    const auto has_gone_on = [this](const Report* report) {
        return released_by_ && report->epoch >= released_by_;
    };
    const Planner planner = state_.planner();
    return std::ranges::any_of(present, has_gone_on) || !planner.has_quorum() ||
           planner.needs_crash_recovery();
}

void Departure::advance() {
    if (state_.self.intent == Intent::stay || (state_.now < deadline_ && !may_end())) return;
    state_.flush();
    state_.effects.stop = Result<>();
}

}  // namespace sheepfold::membership
