#include "control/membership/link_prober.h"

namespace sheepfold::membership {
namespace {

/// More than a jumbo frame. It comes back with the answer, so both directions are tried.
constexpr std::uint64_t kProbeBytes = 16 * kKiB;
constexpr Duration kDoubtTime = 2s;
constexpr Duration kProofTime = 1s;
/// TCP backs off, so only a new connection sees soon that a link has healed.
constexpr Duration kProbePatience = 2s;

}  // namespace

void LinkProber::doubt(const Report* peer) {
    if (peer == nullptr || peer == &state_.self) return;
    const auto [entry, is_new] = targets_.try_emplace(peer->member.start);
    if (is_new) entry->second.run = peer->member;
    entry->second.doubted_until = now() + kDoubtTime;
}

void LinkProber::doubt_members() {
    for (const Member& member : state_.log.latest().members) doubt(state_.detector.trusted(member));
}

void LinkProber::find_doubts() {
    const bool admits = !state_.log.empty() && state_.planner().master() == state_.id();
    if (!admits && !state_.detector.has_heard_of_stalls()) return;

    // Only third nodes can tell which end of a bad link is to blame.
    const std::vector<const Report*> present = state_.detector.all_trusted();
    std::set<StartId> ends;
    for (const Report* report : present) {
        if (report->stalls.links.empty()) continue;
        for (const Report* other : present) {
            if (report->stalls.links.contains(other->member.start))
                ends.insert({report->member.start, other->member.start});
        }
    }
    for (const Report* report : present) {
        const bool would_join = admits && !state_.log.latest().includes(report->member);
        if (would_join || ends.contains(report->member.start) || report->slowness == Slowness::links)
            doubt(report);
    }
}

Task<> LinkProber::probe(Target& target) {
    target.probing = true;
    target.owed = target.owed.value_or(Duration());
    // An empty control message, which a sheep of any version answers.
    const wire::Message ballast{.data = Buffer::zeroed(kProbeBytes)};
    const wire::Reply reply = co_await peers_.call(target.run, wire::Method::control, ballast);
    target.probing = false;
    const bool late = target.owed > kLateAfter;
    target.next_probe = reply && late ? now() : now() + kProbeInterval;
    if (!reply) co_return;
    target.owed.reset();
    target.proven_until = now() + kProofTime;
}

void LinkProber::attend(Target& target, Duration step) {
    // Silence in the beats too is the failure detector's business.
    if (state_.detector.trusted(target.run) == nullptr) {
        target.owed.reset();
        target.doubted_until = target.proven_until = Instant::min();
        return;
    }
    if (target.owed) {
        *target.owed += step;
        // No load explains a probe that gets nowhere while beats pass, so that counts double.
        if (*target.owed > kLateAfter)
            target.meter.add(now(), *target.owed > kSuspectAfter ? 2 * step : step);
    }
    const bool wanted = target.owed || now() < target.doubted_until;
    if (wanted && !target.probing && now() >= target.next_probe) spawn(probe(target));
}

void LinkProber::tick(Duration step, Observations& seen) {
    find_doubts();
    std::set<Destination> in_use;
    for (auto& [start, target] : targets_) {
        attend(target, step);
        if (const auto stall = target.meter.read(now()); stall > 0s) seen.stalls.links[start] = stall;
        if (now() < target.proven_until) seen.proven.insert(start);
        if (target.owed || now() < target.doubted_until) in_use.insert({target.run.id, target.run.address});
    }
    peers_.close_if(
        [&](const Destination& to, const net::Link& link) {
            return !in_use.contains(to) || now() - link.silent_since().value_or(now()) > kProbePatience;
        },
        "the probe is over");
    std::erase_if(targets_, [](const auto& entry) {
        const Target& target = entry.second;
        return !target.probing && !target.owed && now() >= target.doubted_until && target.meter.empty();
    });
}

}  // namespace sheepfold::membership
