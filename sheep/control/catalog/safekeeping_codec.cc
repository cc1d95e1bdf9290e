#include "control/catalog/safekeeping_codec.h"

#include "sheepfold/cluster/settings.h"

namespace sheepfold::catalog {
namespace {

constexpr std::uint32_t kLastPurpose = std::to_underlying(Purpose::mirror);
/// Some 18,000 years, in microseconds.
constexpr std::int64_t kFarthestTime = 1LL << 59U;

bool is_sound_hold(const pb::Hold& hold) {
    return hold.purpose() <= kLastPurpose && hold.state() <= std::to_underlying(Hold::State::received);
}

bool is_in_range(const pb::Schedule& schedule) {
    const auto is_near = [](std::int64_t time) { return time > -kFarthestTime && time < kFarthestTime; };
    return schedule.every() <= kSecondsPerYear && is_near(schedule.taken_microseconds()) &&
           is_near(schedule.due_microseconds());
}

}  // namespace

pb::Hold to_proto(const Hold& hold) {
    pb::Hold out;
    out.set_purpose(std::to_underlying(hold.keeper.purpose));
    out.set_peer(hold.keeper.peer);
    out.set_state(std::to_underlying(hold.state));
    return out;
}

Hold from_proto(const pb::Hold& in) {
    return {.keeper = {.purpose = static_cast<Purpose>(in.purpose()), .peer = in.peer()},
            .state = static_cast<Hold::State>(in.state())};
}

pb::Schedule to_proto(const Schedule& schedule) {
    pb::Schedule out;
    out.set_every(schedule.every.count());
    out.set_keep(schedule.keep);
    out.set_turn(schedule.turn);
    out.set_taken_microseconds(schedule.taken.time_since_epoch().count());
    out.set_due_microseconds(schedule.due.time_since_epoch().count());
    out.set_missed(schedule.missed);
    return out;
}

Schedule from_proto(const pb::Schedule& in) {
    return {.every = std::chrono::seconds(in.every()),
            .keep = in.keep(),
            .turn = in.turn(),
            .taken = WallTime(WallTime::duration(in.taken_microseconds())),
            .due = WallTime(WallTime::duration(in.due_microseconds())),
            .missed = in.missed()};
}

pb::Safekeeping to_proto(const Safekeeping& safekeeping) {
    pb::Safekeeping out;
    for (const Schedule& schedule : safekeeping.schedules) *out.add_schedules() = to_proto(schedule);
    out.set_is_copy(safekeeping.is_copy);
    out.set_expendable(safekeeping.expendable);
    out.set_point(safekeeping.point.value);
    out.set_term(safekeeping.term);
    out.set_purpose(std::to_underlying(safekeeping.purpose));
    out.set_every(safekeeping.every.count());
    for (const Hold& hold : safekeeping.holds) *out.add_holds() = to_proto(hold);
    if (safekeeping.partial) {
        out.set_partial_base(safekeeping.partial->base.value);
        out.set_partial_offset(safekeeping.partial->offset);
    }
    return out;
}

Safekeeping from_proto(const pb::Safekeeping& in) {
    Safekeeping out{.is_copy = in.is_copy(),
                    .expendable = in.expendable(),
                    .point = VdiId(in.point()),
                    .term = in.term(),
                    .purpose = static_cast<Purpose>(in.purpose()),
                    .every = std::chrono::seconds(in.every())};
    for (const pb::Schedule& schedule : in.schedules()) out.schedules.push_back(from_proto(schedule));
    for (const pb::Hold& hold : in.holds()) out.holds.push_back(from_proto(hold));
    if (in.has_partial_offset())
        out.partial = {.base = VdiId(in.partial_base()), .offset = in.partial_offset()};
    return out;
}

bool is_sound(const pb::Safekeeping& in) {
    return in.purpose() <= kLastPurpose && in.every() <= kSecondsPerYear &&
           std::ranges::all_of(in.holds(), is_sound_hold) &&
           std::ranges::all_of(in.schedules(),
                               [](const pb::Schedule& one) { return one.every() > 0 && is_in_range(one); });
}

bool is_sound(const pb::SafekeepingOrder& in) {
    return is_sound(in.marks()) && is_sound_hold(in.hold()) && is_in_range(in.schedule());
}

}  // namespace sheepfold::catalog
