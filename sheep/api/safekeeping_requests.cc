// Schedules, holds and mirrors.

#include <ranges>

#include "api/requests.h"
#include "sheepfold/base/units.h"

namespace sheepfold::api {
namespace {

using HoldState = catalog::Hold::State;

/// A copy cannot change within its term, so what is found here still holds when it moves on.
Task<Result<>> check_loses_nothing(Context& context, catalog::Vdi copy, VdiId follows) {
    const catalog::Safekeeping& state = copy.safekeeping();
    if (!state.is_copy) co_return fail(Code::failed, "{} is no mirror's copy", quoted_text(copy.name));
    if (state.expendable || (follows && state.point == follows)) co_return {};
    if (follows && state.point)
        co_return fail(Code::failed, "another mirror has moved {} on meanwhile", quoted_text(copy.name));
    if (!follows)
        co_return fail(
            Code::failed,
            "the far {} has no snapshot in common with this one; if it is the copy of another VDI, "
            "rename it, and otherwise run 'collie mirror demote --discard' there",
            quoted_text(copy.name));
    const auto unwritten = co_await is_unwritten(context, copy.id, follows);
    if (!unwritten) co_return pass_on(unwritten);
    if (*unwritten) co_return {};
    co_return fail(
        Code::failed,
        "the far {} has writes that this side is not known to have, and two sides are never merged; "
        "to give them up, run 'collie mirror demote --discard' there",
        quoted_text(copy.name));
}

void note_point(const catalog::Vdi& snapshot, HoldState state, pb::Mirror& mirror) {
    if (state != HoldState::sent && state != HoldState::received) return;
    mirror.set_incoming(state == HoldState::received);
    mirror.set_tag(snapshot.tag);
    mirror.set_unix_seconds(snapshot.created.time_since_epoch() / 1s);
    mirror.set_age(std::max<std::int64_t>((wall_time() - snapshot.created) / 1s, 0));
}

}  // namespace

Result<catalog::Hold> hold_from(const pb::Hold& hold) {
    if (!pb::Hold::Purpose_IsValid(hold.purpose()) || !pb::Hold::State_IsValid(hold.state()) ||
        hold.peer().size() > kMaxNameBytes)
        return fail(Code::invalid, "there is no such kind of hold");
    return catalog::Hold{
        .keeper = {.purpose = static_cast<catalog::Purpose>(hold.purpose()), .peer = hold.peer()},
        .state = static_cast<HoldState>(hold.state())};
}

pb::Safekeeping describe_safekeeping(const catalog::Safekeeping& safekeeping) {
    pb::Safekeeping out;
    for (const catalog::Schedule& schedule : safekeeping.schedules) {
        pb::Schedule& entry = *out.add_schedules();
        entry.set_every(schedule.every.count());
        entry.set_keep(schedule.keep);
        entry.set_due(schedule.due.time_since_epoch() / 1s);
        entry.set_missed(schedule.missed);
    }
    out.set_is_copy(safekeeping.is_copy);
    out.set_expendable(safekeeping.expendable);
    out.set_point(safekeeping.point.value);
    out.set_purpose(static_cast<pb::Hold::Purpose>(safekeeping.purpose));
    out.set_every(safekeeping.every.count());
    for (const catalog::Hold& hold : safekeeping.holds) {
        pb::Hold& entry = *out.add_holds();
        entry.set_purpose(static_cast<pb::Hold::Purpose>(hold.keeper.purpose));
        entry.set_peer(hold.keeper.peer);
        entry.set_state(static_cast<pb::Hold::State>(hold.state));
    }
    out.set_partial(safekeeping.partial.has_value());
    return out;
}

Task<Result<pb::VdiInfo>> vdi_schedule(Context& context, const pb::ScheduleOrder& request,
                                       const Caller& caller) {
    const pb::Schedule& wanted = request.schedule();
    if (wanted.every() > kSecondsPerYear)
        co_return fail(Code::invalid, "a schedule's period is at most {}", format_time(kSecondsPerYear));
    catalog::Action set = catalog::SetSchedule{
        .name = request.name(),
        .schedule = {
            .every = std::chrono::seconds(wanted.every()), .keep = wanted.keep(), .taken = wall_time()}};
    co_return co_await change_and_describe(context, std::move(set), request.name(), caller);
}

Task<Result<pb::Nothing>> vdi_hold(Context& context, const pb::HoldOrder& request, const Caller& caller) {
    const auto hold = hold_from(request.hold());
    if (!hold) co_return pass_on(hold);
    catalog::SetHolds change{.hold = *hold, .cancel = request.cancel()};
    for (const std::uint64_t id : request.snapshots()) change.vdis.emplace_back(id);
    catalog::Action action = std::move(change);
    if (auto done = co_await context.change(std::move(action), caller); !done) co_return pass_on(done);
    co_return pb::Nothing();
}

Task<Result<pb::VdiInfo>> import_arrive(Context& context, const pb::Arrival& request, const Caller& caller) {
    const auto hold = hold_from(request.hold());
    if (!hold) co_return pass_on(hold);
    const VdiId snapshot(request.snapshot());
    if (request.copy() == 0) {
        if (request.dry_run() || request.unix_seconds() < 0 || request.unix_seconds() > kLatestTime)
            co_return fail(Code::invalid, "that VDI cannot be made");
        catalog::Action revive =
            catalog::Revive{.vdi = snapshot,
                            .time = WallTime(std::chrono::seconds(request.unix_seconds())),
                            .keeper = hold->keeper};
        if (auto done = co_await context.change(std::move(revive), caller); !done) co_return pass_on(done);
        const auto adopted = describe_vdi(context, snapshot);
        co_return adopted ? describe_vdi(context, adopted->name()) : adopted;
    }
    const std::string by_id = fmt::format("@{}", request.copy());
    const auto copy = co_await find_writable(context, by_id);
    if (!copy) co_return pass_on(copy);
    if (hold->keeper.purpose != catalog::Purpose::mirror) {
        if (!request.dry_run()) co_return fail(Code::invalid, "only a mirror moves a VDI on");
        const auto unwritten = co_await is_unwritten(context, copy->id, VdiId(request.follows()));
        if (!unwritten) co_return pass_on(unwritten);
        if (!*unwritten) co_return fail(Code::exists, "{} has been written since", quoted_text(copy->name));
        co_return describe_vdi(context, copy->id);
    }
    catalog::Advance advance{.vdi = snapshot,
                             .keeper = hold->keeper,
                             .follows = VdiId(request.follows()),
                             .term = copy->safekeeping().term};
    if (auto safe = co_await check_loses_nothing(context, *copy, advance.follows); !safe)
        co_return pass_on(safe);
    const volume::Ownership::ActionMaker make = [&advance](const catalog::Claim& claim) {
        advance.claim = claim;
        return advance;
    };
    if (!request.dry_run()) {
        if (auto done = co_await change_at_rest(context, copy->id, make, caller); !done)
            co_return pass_on(done);
    }
    co_return describe_vdi(context, copy->id);
}

Task<Result<pb::VdiInfo>> mirror_role(Context& context, const pb::RoleOrder& request, const Caller& caller) {
    const auto vdi = co_await find_writable(context, request.name());
    if (!vdi) co_return pass_on(vdi);
    catalog::SetRole change{.is_copy = request.is_copy(),
                            .tag = request.discarded_tag(),
                            .time = wall_time(),
                            .identity = catalog::Identity(context.random.next() | 1U)};
    const volume::Ownership::ActionMaker make = [&change](const catalog::Claim& claim) {
        change.claim = claim;
        return change;
    };
    const auto after = rehearse(*context.membership.view().catalog, vdi->id, make);
    if (!after) co_return pass_on(after);
    if (after->vdis.at(vdi->id).controls() != vdi->controls()) {
        if (auto done = co_await change_at_rest(context, vdi->id, make, caller); !done)
            co_return pass_on(done);
    }
    co_return describe_vdi(context, vdi->id);
}

Task<Result<pb::MirrorList>> mirror_status(Context& context, const pb::Nothing& /*request*/,
                                           const Caller& caller) {
    // The age matters most while the cluster does not serve.
    if (context.membership.has_lease()) (void)co_await context.current_catalog();
    const catalog::Catalog& catalog = *context.membership.view().catalog;
    std::map<std::pair<std::string, std::string>, pb::Mirror> mirrors;
    const auto entry_for = [&mirrors](const catalog::Vdi& vdi, const std::string& peer) -> pb::Mirror& {
        pb::Mirror& mirror = mirrors[{vdi.name, peer}];
        mirror.set_name(vdi.name);
        mirror.set_id(vdi.id.value);
        mirror.set_is_copy(vdi.safekeeping().is_copy);
        mirror.set_peer(peer);
        return mirror;
    };
    std::vector<const catalog::Vdi*> copies;
    // In the order of their ids, so the newest point comes last.
    for (const auto& entry : catalog.mirrored) {
        const catalog::Vdi& image = catalog.vdis.at(entry.first);
        const auto vdi = catalog.find_for(caller.client, image.name);
        if (!vdi || !image.is_listed() || image.former_vdi) continue;
        if (!image.is_snapshot()) copies.push_back(&image);
        for (const catalog::Hold& hold : image.safekeeping().holds) {
            if (hold.keeper.purpose == catalog::Purpose::mirror)
                note_point(image, hold.state, entry_for(**vdi, hold.keeper.peer));
        }
    }
    for (const catalog::Vdi* copy : copies) {
        const auto first = mirrors.lower_bound({copy->name, ""});
        if (first == mirrors.end() || first->first.first != copy->name) entry_for(*copy, "");
    }
    pb::MirrorList list;
    for (pb::Mirror& mirror : mirrors | std::views::values) *list.add_mirrors() = std::move(mirror);
    co_return list;
}

}  // namespace sheepfold::api
