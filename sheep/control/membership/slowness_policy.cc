#include "control/membership/slowness_policy.h"

#include "control/membership/slowness.h"
#include "control/membership/timing.h"

namespace sheepfold::membership {
namespace {

constexpr Duration kSlownessForgivenAfter = 10min;
constexpr Duration kShortestRecall = 10s;

}  // namespace

void SlownessPolicy::review() {
    Report& self = state_.self;
    const bool was_slow = self.slowness != Slowness::none;
    if (was_slow) last_slow_ = state_.now;
    // One that could not be spared and is well again has nothing to sit out.
    const bool stays = was_slow && state_.serves() && !state_.spared.contains(state_.id());
    if ((state_.now < settled_until_ && !stays) || !state_.detector.has_heard_of_stalls()) return;
    self.slowness = find_slowness(self, state_.detector.all_trusted(), was_slow ? kStillSlow : kSlow);
    if (was_slow || self.slowness == Slowness::none) return;

    if (last_slow_ < state_.now - kSlownessForgivenAfter) strikes_ = 0;
    const Duration first = std::chrono::seconds(state_.catalog.held().get(kUnstablePenalty));
    settled_until_ = state_.now + hold_out(first, strikes_++);
}

void SlownessPolicy::note_joining() {
    state_.self.catching_up = true;
    if (std::exchange(state_.self.slowness, Slowness::none) == Slowness::none) return;
    // The cluster could not do without it, and may find so again.
    settled_until_ = state_.now + hold_out(kShortestRecall, strikes_ - 1);
}

}  // namespace sheepfold::membership
