#include "control/catalog/timetable.h"

namespace sheepfold::catalog {
namespace {

/// Keeps the arithmetic in range, however wrong a clock is.
constexpr std::chrono::seconds kLongestDelay(10 * kSecondsPerYear);

std::span<const Schedule> running_schedules(const Vdi* vdi) {
    if (vdi == nullptr || !vdi->is_listed()) return {};
    return vdi->safekeeping().schedules;
}

Timetable::Entry entry_for(const Schedule& schedule, bool witnessed, Instant now, WallTime wall_time) {
    using Span = WallTime::duration;
    const Span gap = std::clamp<Span>(schedule.due - schedule.taken, 0s, 2 * schedule.every);
    const Span wait = witnessed ? gap : std::clamp<Span>(schedule.due - wall_time, -kLongestDelay, gap);
    return {.schedule = schedule, .due = now + wait, .surely_due = now + gap, .next_look = now + wait};
}

}  // namespace

void Timetable::follow(const Catalog& catalog, Instant now, WallTime wall_time) {
    // What comes with another epoch may have happened long ago.
    const bool is_live = std::exchange(epoch_, catalog.position.epoch) == catalog.position.epoch;
    catalog.vdis.for_each_change_since(seen_, [&](VdiId id, const Vdi* before, const Vdi* after) {
        const std::span<const Schedule> schedules = running_schedules(after);
        for (const Schedule& old : running_schedules(before)) {
            if (std::ranges::none_of(schedules, [&old](const Schedule& one) {
                    return one.every == old.every && one.turn == old.turn;
                }))
                forget({.vdi = id, .every = old.every});
        }
        for (const Schedule& schedule : schedules) {
            const Key key{.vdi = id, .every = schedule.every};
            const auto [entry, is_new] =
                entries_.try_emplace(key, entry_for(schedule, is_live, now, wall_time));
            if (is_new) looks_.emplace(entry->second.next_look, key);
        }
    });
    seen_ = catalog.vdis;
}

void Timetable::forget(const Key& key) {
    const auto entry = entries_.find(key);
    if (entry == entries_.end()) return;
    looks_.erase({entry->second.next_look, key});
    entries_.erase(entry);
}

std::pair<Timetable::Key, Timetable::Entry> Timetable::take_next(Instant again) {
    const Key key = looks_.extract(looks_.begin()).value().second;
    Entry& entry = entries_.at(key);
    entry.next_look = again;
    looks_.emplace(again, key);
    return {key, entry};
}

Schedule Timetable::after_turn(const Entry& entry, Instant now, WallTime wall_time) {
    Schedule next = entry.schedule;
    ++next.turn;
    next.missed = std::max(now - entry.due, Duration()) / next.every;
    next.taken = wall_time;
    // Small delays do not add up, so a daily snapshot keeps its hour.
    const bool on_time = std::chrono::abs(wall_time - next.due) <= WallTime::duration(next.every) / 10;
    next.due = (on_time ? next.due : wall_time) + next.every;
    return next;
}

}  // namespace sheepfold::catalog
