#include "control/membership/absence_tracker.h"

namespace sheepfold::membership {
namespace {

constexpr std::size_t kDropsTolerated = 3;
constexpr Duration kWindow = 60s;
constexpr Duration kPenaltyCap = 10min;
constexpr unsigned kMaxDoublings = 10;
constexpr std::size_t kRepeatsTolerated = 4;

/// Clients wait for it, so it stays short.
Duration pause_after(std::size_t earlier) {
    return std::min<Duration>(hold_out(100ms, static_cast<unsigned>(earlier)), 4s);
}

}  // namespace

Duration hold_out(Duration first, unsigned earlier) {
    return std::min(first * (1 << std::min(earlier, kMaxDoublings)), std::max(first, kPenaltyCap));
}

bool are_same_runs(const std::vector<Member>& some, const std::vector<Member>& others) {
    return std::ranges::equal(some, others, {}, &Member::start, &Member::start);
}

void AbsenceTracker::note_repeat(Instant now) {
    repeats_.push_back(now);
    while (repeats_.front() + kWindow < now) repeats_.pop_front();
    if (repeats_.size() >= kRepeatsTolerated)
        next_repeat_ = now + pause_after(repeats_.size() - kRepeatsTolerated);
}

void AbsenceTracker::note_record(const EpochRecord& previous, const EpochRecord& next,
                                 const catalog::Catalog& catalog, Instant now) {
    std::erase_if(absent_for_,
                  [&](const auto& entry) { return find_member(next.leave, entry.first) == nullptr; });
    // A node is forgiven once it has stayed for a whole window.
    std::erase_if(drops_, [now](const auto& entry) {
        return std::max(entry.second.recent.back(), entry.second.held_until) + kWindow < now;
    });

    if (are_same_runs(previous.members, next.members)) note_repeat(now);

    const Duration first_penalty = std::chrono::seconds(catalog.get(kUnstablePenalty));
    for (const Member& member : previous.members) {
        if (next.includes(member)) continue;
        Drops& drops = drops_[member.id];
        drops.recent.push_back(now);
        while (drops.recent.front() + kWindow < now) drops.recent.pop_front();
        if (drops.recent.size() <= kDropsTolerated && drops.penalties == 0) continue;
        drops.held_until = now + hold_out(first_penalty, drops.penalties++);
    }
}

void AbsenceTracker::note_service(const EpochRecord& record, Duration time) {
    for (const Member& node : record.leave) absent_for_[node.id] += time;
}

bool AbsenceTracker::is_unstable(NodeId node, const catalog::Catalog& catalog, Instant now) const {
    const auto found = drops_.find(node);
    return found != drops_.end() && now < found->second.held_until && catalog.get(kUnstablePenalty) > 0;
}

bool AbsenceTracker::has_paused(NodeId node, Instant now) const {
    const auto found = drops_.find(node);
    return found == drops_.end() || found->second.penalties == 0 ||
           now >= found->second.recent.back() + pause_after(found->second.penalties - 1);
}

bool AbsenceTracker::has_outstayed_grace(NodeId node, const catalog::Catalog& catalog) const {
    const auto found = absent_for_.find(node);
    return found != absent_for_.end() && !catalog.maintenance.contains(node) &&
           found->second >= std::chrono::seconds(catalog.get(kLeaveGrace));
}

}  // namespace sheepfold::membership
