// Schedules, and the snapshots that they take and thin. timetable.h says when.

#include <fmt/chrono.h>

#include "control/catalog/actions.h"
#include "sheepfold/base/units.h"

namespace sheepfold::catalog {
namespace {

/// In the largest unit that divides it, as "90m".
std::string period_word(std::chrono::seconds every) {
    constexpr std::array<std::pair<std::chrono::seconds, char>, 3> kUnits{
        {{24h, 'd'}, {1h, 'h'}, {1min, 'm'}}};
    for (const auto& [unit, letter] : kUnits) {
        if (every % unit == 0s) return fmt::format("{}{}", every / unit, letter);
    }
    return fmt::format("{}s", every.count());
}

/// A clock that was set back may give the same time again.
std::string scheduled_tag(const Catalog& catalog, const Vdi& vdi, const Schedule& schedule) {
    const std::time_t time = schedule.taken.time_since_epoch() / 1s;
    const std::string stem =
        fmt::format("every-{}-{:%Y%m%d-%H%M%S}", period_word(schedule.every), fmt::gmtime(time));
    std::string tag = stem;
    for (unsigned count = 2; catalog.has_name(vdi.name + '@' + tag); ++count)
        tag = fmt::format("{}.{}", stem, count);
    return tag;
}

/// Goes by the order in which they were taken, and never by their times.
void thin_scheduled(Catalog& catalog, const Vdi& vdi, std::chrono::seconds every, std::size_t keep) {
    std::vector<VdiId> taken;
    for (const Vdi* snapshot : catalog.own_snapshots(vdi)) {
        const Safekeeping& marks = snapshot->safekeeping();
        if (marks.purpose == Purpose::schedule && marks.every == every) taken.push_back(snapshot->id);
    }
    std::ranges::sort(taken, std::greater());
    for (std::size_t i = keep, deleted = 0; i < taken.size() && deleted < kMaxSnapshotsAtOnce; ++i) {
        const Controls& controls = catalog.vdis.at(taken[i]).controls();
        if (controls.is_protected || !controls.safekeeping.holds.empty()) continue;
        destroy(catalog, taken[i]);
        ++deleted;
    }
}

Result<> add_schedule(std::vector<Schedule>& schedules, const Schedule& wanted, std::uint64_t first_turn) {
    if (wanted.every < 1s || wanted.every > std::chrono::seconds(kSecondsPerYear))
        return fail(Code::invalid, "a schedule's period is from 1 s to {}", format_time(kSecondsPerYear));
    if (const auto same = std::ranges::find(schedules, wanted.every, &Schedule::every);
        same != schedules.end()) {
        same->keep = wanted.keep;
    } else {
        schedules.push_back({.every = wanted.every,
                             .keep = wanted.keep,
                             .turn = first_turn,
                             .taken = wanted.taken,
                             .due = wanted.taken + wanted.every});
        std::ranges::sort(schedules, {}, &Schedule::every);
    }
    if (schedules.size() > kMaxSchedules)
        return fail(Code::full, "a VDI has at most {} schedules", kMaxSchedules);
    std::uint64_t kept = 0;
    for (const Schedule& schedule : schedules) kept += schedule.keep;
    if (kept <= kMaxScheduledSnapshots) return {};
    return fail(Code::invalid, "the schedules of a VDI keep at most {} snapshots together",
                kMaxScheduledSnapshots);
}

}  // namespace

Result<> perform(Catalog& catalog, const SetSchedule& change) {
    const auto found = catalog.find_writable(change.name);
    if (!found) return pass_on(found);
    Vdi vdi = **found;
    Safekeeping safekeeping = vdi.safekeeping();
    const std::chrono::seconds every = change.schedule.every;
    if (change.schedule.keep > 0) {
        // Each turn uses up an id, so none of an earlier schedule with this period has come as far.
        if (auto added = add_schedule(safekeeping.schedules, change.schedule, catalog.next_id++); !added)
            return added;
    } else if (every == 0s) {
        safekeeping.schedules.clear();
    } else if (std::erase_if(safekeeping.schedules,
                             [every](const Schedule& one) { return one.every == every; }) == 0) {
        return fail(Code::missing, "{} has no schedule of every {}", quoted_text(vdi.name),
                    format_time(every.count()));
    }
    vdi.set_safekeeping(std::move(safekeeping));
    catalog.put(std::move(vdi));
    return {};
}

Result<> perform(Catalog& catalog, const TakeScheduled& take) {
    auto vdi = check_order(catalog, take.claim);
    if (!vdi) return pass_on(vdi);
    Safekeeping safekeeping = vdi->safekeeping();
    const auto schedule = std::ranges::find(safekeeping.schedules, take.schedule.every, &Schedule::every);
    if (schedule == safekeeping.schedules.end() || schedule->turn + 1 != take.schedule.turn)
        return fail(Code::exists, "that turn of the schedule is over");
    const std::uint32_t keep = schedule->keep;
    *schedule = take.schedule;
    schedule->keep = keep;
    vdi->set_safekeeping(std::move(safekeeping));
    catalog.put(*vdi);

    const VdiId id(catalog.next_id);
    const TakeSnapshot snapshot{.claim = take.claim,
                                .tag = scheduled_tag(catalog, *vdi, take.schedule),
                                .time = take.schedule.taken,
                                .identity = take.identity};
    if (auto taken = perform(catalog, snapshot); !taken) return taken;
    Vdi taken = catalog.vdis.at(id);
    taken.set_safekeeping({.purpose = Purpose::schedule, .every = take.schedule.every});
    catalog.put(std::move(taken));
    thin_scheduled(catalog, *vdi, take.schedule.every, keep);
    return {};
}

}  // namespace sheepfold::catalog
