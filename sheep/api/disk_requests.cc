#include "api/requests.h"
#include "api/room.h"
#include "sheepfold/base/units.h"

namespace sheepfold::api {
namespace {

using disks::Slot;
using Role = disks::RosterEntry::Role;

constexpr Duration kLossPatience = 10s;

}  // namespace

Task<Result<pb::Nothing>> disk_plug(Context& context, const pb::DiskRef& request, const Caller& caller) {
    const std::string& path = request.name();
    if (!path.starts_with('/') || path.contains('\0') || path.size() > kMaxPathBytes)
        co_return fail(Code::invalid, "a disk's path is absolute, and has at most {} bytes", kMaxPathBytes);
    if (request.size() != 0 && (request.size() < kMinStoreBytes || request.size() > kMaxStoreBytes))
        co_return fail(Code::invalid, "a disk's size must be from {} to {}", format_size(kMinStoreBytes),
                       format_size(kMaxStoreBytes));
    if (!is_disk_class(request.disk_class())) co_return fail(Code::invalid, "that is no name of a class");
    // A disk that is absent may be just what the cluster waits for, so this does not wait for it to serve.
    const membership::EpochLog& log = context.membership.log();
    if (!context.disks.has_own_disks()) {
        if (log.empty())
            co_return fail(Code::unavailable,
                           "the cluster is waiting for format; until then, name disks with 'sheep --disk'");
        if (log.latest().level < kLevel2) co_return catalog::needs_level(kLevel2);
    }
    if (!log.empty() && log.latest().parameters.in_memory())
        co_return fail(Code::failed, "a cluster in memory has no disks");
    disks::NamedDisk named{.path = path};
    if (request.size() != 0) named.size = request.size();
    if (request.has_disk_class()) named.disk_class = request.disk_class();
    if (auto done = co_await context.disks.plug(named); !done) co_return pass_on(done);
    co_await context.remark(
        fmt::format("node md plug {} on {}", quoted_text(path), to_string(context.membership.self().address)),
        caller);
    co_return pb::Nothing();
}

Task<Result<pb::Disk>> disk_unplug(Context& context, const pb::DiskRef& request, const Caller& caller) {
    const auto found = context.disks.find(request.name());
    if (!found) co_return pass_on(found);
    Slot& slot = **found;
    const auto check_state = [&]() -> Result<> {
        const std::string name = quoted_text(slot.entry.path);
        if (slot.disk == nullptr)
            return fail(
                Code::failed,
                "{} cannot be read, so nothing can move off it; give it up with 'collie node md lost'", name);
        const auto stays = [&slot](const Slot* other) {
            return other != &slot && other->entry.role == Role::active && other->state == Slot::State::ok;
        };
        if (std::ranges::any_of(context.disks.slots(), stays)) return {};
        return fail(Code::failed,
                    "{} is this node's last good disk; plug another in first, or use 'collie node drain'",
                    name);
    };
    if (auto able = check_state(); !able) co_return pass_on(able);
    pb::Disk disk;
    disk.set_path(slot.entry.path);
    if (slot.entry.id) disk.set_uuid(to_string(slot.entry.id.value));
    if (slot.entry.role == Role::draining) co_return disk;
    if (auto fits = co_await check_unplug(context, slot.entry.path); !fits) co_return pass_on(fits);
    if (auto able = check_state(); !able) co_return pass_on(able);
    if (auto begun = co_await context.disk_monitor.unplug(slot); !begun) co_return pass_on(begun);
    co_await context.remark(fmt::format("node md unplug {} on {}", quoted_text(disk.path()),
                                        to_string(context.membership.self().address)),
                            caller);
    co_return disk;
}

Task<Result<pb::Nothing>> disk_lost(Context& context, const pb::DiskRef& request, const Caller& caller) {
    const auto found = context.disks.find(request.name());
    if (!found) co_return pass_on(found);
    const Slot& slot = **found;
    membership::Service& membership = context.membership;
    for (const Instant deadline = now() + kLossPatience; slot.entry.is_in_use();
         co_await sleep_for(replica::kRetryPause)) {
        if (const auto serves = co_await context.current_catalog(); !serves) co_return pass_on(serves);
        if (slot.entry.is_in_use() && !slot.entry.absent_after) {
            co_return fail(Code::failed,
                           "{} works, so it is not lost; to retire it, use 'collie node md unplug'",
                           quoted_text(slot.entry.path));
        }
        if (now() >= deadline)
            co_return fail(Code::unavailable, "the cluster did not confirm the loss in time");
        // Peering must have been doing without it, in the very epoch in which it is given up.
        const std::vector<AbsentDisk>& absent =
            membership.log().latest().member(membership.self().id)->absent_disks;
        const auto listed = std::ranges::find(absent, slot.entry.id, &AbsentDisk::id);
        if (listed == absent.end()) continue;
        catalog::Action lose = catalog::LoseDisk{
            .node = membership.self().id, .disk = *listed, .epoch = membership.log().epoch()};
        const auto done = co_await context.change(std::move(lose), caller);
        if (!done && done.error().code != Code::retry) co_return pass_on(done);
    }
    co_return pb::Nothing();
}

}  // namespace sheepfold::api
