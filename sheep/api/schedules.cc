#include "api/schedules.h"

#include "api/requests.h"
#include "base/log.h"
#include "sheepfold/base/units.h"
#include "sheepfold/health/findings.h"

namespace sheepfold::api {
namespace {

using catalog::Timetable;

/// After which a turn that is still open comes up again.
constexpr Duration kTurnRetry = 2s;
constexpr Duration kComplaintInterval = 1min;
/// So that a VDI that cannot come to rest does not hold up the others.
constexpr std::size_t kTurnsAtOnce = 8;
constexpr Duration kShortestGrace = 10s;
constexpr Duration kLongestGrace = 5min;
constexpr int kMaxLateVdis = 100;

bool takes_turns_of(const Context& context, VdiId id) {
    const membership::View& view = context.membership.view();
    const catalog::Vdi* vdi = view.catalog->find(id);
    if (!view.serving || vdi == nullptr) return false;
    const Member* owner = vdi->owner_in(*view.serving);
    return (owner != nullptr ? *owner : view.serving->members.front()).id == context.membership.self().id;
}

struct Turns {
    std::set<Timetable::Key> under_way;
    Instant next_complaint = Instant::min();
};

Task<> take_turn(Context& context, std::shared_ptr<Turns> turns, Timetable::Key key, Timetable::Entry entry) {
    const VdiId vdi = key.vdi;
    const catalog::Identity identity(context.random.next() | 1U);
    const volume::Ownership::ActionMaker make = [&](const catalog::Claim& claim) {
        return catalog::TakeScheduled{.claim = claim,
                                      .schedule = Timetable::after_turn(entry, now(), wall_time()),
                                      .identity = identity};
    };
    // One that cannot succeed need not disturb a guest.
    const auto rehearsed = rehearse(*context.membership.view().catalog, vdi, make);
    Result<> outcome = rehearsed ? Result<>() : pass_on(rehearsed);
    const Caller sheep{.user = "sheep"};
    if (outcome) outcome = co_await change_at_rest(context, vdi, make, sheep);
    if (!outcome && outcome.error().code != Code::exists && now() >= turns->next_complaint) {
        turns->next_complaint = now() + kComplaintInterval;
        log::warning("cannot take the scheduled snapshot of @{}: {}", vdi.value, outcome.error().message);
    }
    if (turns->under_way.size() == kTurnsAtOnce) context.membership.view_changed().notify_all();
    turns->under_way.erase(key);
}

}  // namespace

Task<> keep_schedules(Context& context) {
    const auto turns = std::make_shared<Turns>();
    Timetable& timetable = context.timetable;
    Condition& changed = context.membership.view_changed();
    while (true) {
        const membership::View& view = context.membership.view();
        if (view.serving) timetable.follow(*view.catalog, now(), wall_time());
        if (!view.serving || timetable.entries().empty() || turns->under_way.size() >= kTurnsAtOnce) {
            co_await changed.wait();
        } else if (timetable.next_look() > now()) {
            co_await changed.wait_until(timetable.next_look());
        } else {
            const std::pair<Timetable::Key, Timetable::Entry> next = timetable.take_next(now() + kTurnRetry);
            if (takes_turns_of(context, next.first.vdi) && turns->under_way.insert(next.first).second)
                spawn(take_turn(context, turns, next.first, next.second));
            co_await breathe();
        }
    }
}

void add_missed_snapshots(const Context& context, pb::Health& found) {
    const catalog::Catalog& catalog = *context.membership.view().catalog;
    std::vector<const catalog::Vdi*> late;
    std::string first;
    for (const auto& [key, entry] : context.timetable.entries()) {
        const Instant due = takes_turns_of(context, key.vdi) ? entry.due : entry.surely_due;
        const bool overdue = now() > due + std::clamp<Duration>(key.every, kShortestGrace, kLongestGrace);
        const catalog::Vdi* vdi = catalog.find(key.vdi);
        if (vdi == nullptr || (!overdue && entry.schedule.missed == 0) ||
            (!late.empty() && late.back() == vdi))
            continue;
        if (late.empty()) {
            first = fmt::format(
                "the schedule of {} for every {} {}", quoted_text(vdi->name), format_time(key.every.count()),
                overdue ? "is late by " + format_time((now() - due) / 1s)
                        : fmt::format("has left out {} of its snapshots", entry.schedule.missed));
        }
        late.push_back(vdi);
    }
    if (late.empty()) return;
    if (late.size() > 1) first += fmt::format("; {} VDIs in all have missed one", late.size());
    pb::Finding& finding = health::add(found, health::kSnapshotMissed, first);
    for (const catalog::Vdi* vdi : late) {
        if (finding.vdis_size() < kMaxLateVdis) finding.add_vdis()->set_name(vdi->name);
    }
}

}  // namespace sheepfold::api
