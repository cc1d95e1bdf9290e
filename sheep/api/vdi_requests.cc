#include "api/requests.h"
#include "api/room.h"
#include "sheepfold/base/units.h"

namespace sheepfold::api {
namespace {

constexpr Duration kRestPatience = 10s;

Task<Result<pb::VdiInfo>> change_and_describe(Context& context, catalog::Action action,
                                              const std::string& name) {
    if (auto done = co_await context.change(std::move(action)); !done) co_return pass_on(done);
    co_return describe_vdi(context, name);
}

Task<Result<catalog::Vdi>> find_writable(Context& context, const std::string& name) {
    const auto catalog = co_await context.current_catalog();
    if (!catalog) co_return pass_on(catalog);
    const auto vdi = (*catalog)->find_writable(name);
    if (!vdi) co_return pass_on(vdi);
    co_return **vdi;
}

/// One more than the highest tag that is a number.
std::string next_tag(const catalog::Catalog& catalog, const std::string& name) {
    std::uint64_t highest = 0;
    for (const catalog::Vdi* snapshot : catalog.snapshots_of(name))
        highest = std::max(highest, parse_number(snapshot->tag, 0, UINT32_MAX).value_or(0));
    while (catalog.has_name(fmt::format("{}@{}", name, highest + 1))) ++highest;
    return std::to_string(highest + 1);
}

}  // namespace

Task<Result<>> change_at_rest(Context& context, VdiId vdi,
                              const volume::Ownership::ActionMaker& make_action) {
    const volume::Gateways::Lane& lane = context.gateways.lane_of(vdi);
    co_return co_await run_on(*lane.thread, [&]() -> Task<Result<>> {
        const std::shared_ptr<volume::SharedVdi> disk = lane.gateway->shared(vdi);
        const volume::Client client{.deadline = now() + kRestPatience};
        co_return co_await disk->ownership().change_at_rest(client, make_action);
    });
}

Task<Result<pb::VdiInfo>> vdi_create(Context& context, const pb::CreateVdi& request) {
    const catalog::CreateVdi create{
        .name = request.name(), .size = request.size(), .copies = request.copies(), .time = wall_time()};
    return change_and_describe(context, create, request.name());
}

Task<Result<pb::Deleted>> vdi_delete(Context& context, const pb::VdiName& request) {
    catalog::Action remove = catalog::DeleteVdi{.name = request.name()};
    if (auto done = co_await context.change(std::move(remove)); !done) co_return pass_on(done);
    pb::Deleted deleted;
    deleted.set_snapshots_kept(context.membership.view().catalog->snapshots_of(request.name()).size());
    co_return deleted;
}

Task<Result<pb::VdiInfo>> vdi_snapshot(Context& context, const pb::VdiChange& request) {
    const auto vdi = co_await find_writable(context, request.name());
    if (!vdi) co_return pass_on(vdi);
    catalog::TakeSnapshot snapshot{.tag = request.tag(),
                                   .identity = catalog::Identity(context.random.next() | 1U)};
    // No other snapshot comes between this and the change, or the claim fails and this runs again.
    const volume::Ownership::ActionMaker take = [&](const catalog::Claim& claim) {
        snapshot.claim = claim;
        snapshot.time = wall_time();
        if (!request.has_tag())
            snapshot.tag = next_tag(
                *context.gateways.lane_of(vdi->id).gateway->context().cluster.view().catalog, vdi->name);
        return snapshot;
    };
    if (auto done = co_await change_at_rest(context, vdi->id, take); !done) co_return pass_on(done);
    co_return describe_vdi(context, vdi->name + '@' + snapshot.tag);
}

Task<Result<pb::VdiInfo>> vdi_rollback(Context& context, const pb::VdiChange& request) {
    const auto vdi = co_await find_writable(context, request.name());
    if (!vdi) co_return pass_on(vdi);
    const volume::Ownership::ActionMaker roll_back = [&](const catalog::Claim& claim) {
        return catalog::Rollback{.claim = claim, .tag = request.tag()};
    };
    if (auto done = co_await change_at_rest(context, vdi->id, roll_back); !done) co_return pass_on(done);
    co_return describe_vdi(context, vdi->name);
}

Task<Result<pb::VdiInfo>> vdi_clone(Context& context, const pb::VdiChange& request) {
    const catalog::Clone clone{.snapshot = request.source(), .name = request.name(), .time = wall_time()};
    return change_and_describe(context, clone, request.name());
}

Task<Result<pb::VdiInfo>> vdi_resize(Context& context, const pb::VdiChange& request) {
    return change_and_describe(context, catalog::Resize{.name = request.name(), .size = request.size()},
                               request.name());
}

Task<Result<pb::VdiInfo>> vdi_flatten(Context& context, const pb::VdiChange& request) {
    const catalog::Action flatten = catalog::Flatten{.name = request.name()};
    if (auto fits = co_await check_work(context, flatten); !fits) co_return pass_on(fits);
    co_return co_await change_and_describe(context, flatten, request.name());
}

Task<Result<pb::VdiInfo>> vdi_alter_copy(Context& context, const pb::VdiChange& request) {
    const auto vdi = co_await find_writable(context, request.name());
    if (!vdi) co_return pass_on(vdi);
    catalog::AlterCopies alter{.name = request.name(), .copies = request.copies()};
    const catalog::Action action = alter;
    if (auto fits = co_await check_work(context, action); !fits) co_return pass_on(fits);
    if (context.membership.view().catalog->level < kLevel2)
        co_return co_await change_and_describe(context, action, request.name());
    const volume::Ownership::ActionMaker make = [&alter](const catalog::Claim& claim) {
        alter.claim = claim;
        return alter;
    };
    if (auto done = co_await change_at_rest(context, vdi->id, make); !done) co_return pass_on(done);
    co_return describe_vdi(context, vdi->name);
}

Task<Result<pb::VdiInfo>> vdi_cancel(Context& context, const pb::VdiName& request) {
    const auto vdi = co_await find_writable(context, request.name());
    if (!vdi) co_return pass_on(vdi);
    if (context.membership.view().catalog->level < kLevel2) co_return catalog::needs_level(kLevel2);
    const volume::Ownership::ActionMaker cancel = [](const catalog::Claim& claim) {
        return catalog::CancelWork{.claim = claim};
    };
    if (auto done = co_await change_at_rest(context, vdi->id, cancel); !done) co_return pass_on(done);
    co_return describe_vdi(context, vdi->name);
}

Task<Result<pb::Nothing>> vdi_setattr(Context& context, const pb::Attribute& request) {
    catalog::SetAttribute change{
        .name = request.name(), .key = request.key(), .exclusive = request.exclusive()};
    if (request.has_value()) change.value = request.value();
    catalog::Action action = std::move(change);
    if (auto done = co_await context.change(std::move(action)); !done) co_return pass_on(done);
    co_return pb::Nothing();
}

Task<Result<pb::Attribute>> vdi_getattr(Context& context, const pb::Attribute& request) {
    const auto vdi = co_await find_writable(context, request.name());
    if (!vdi) co_return pass_on(vdi);
    const auto* value = context.membership.view().catalog->attributes.find({vdi->id, request.key()});
    if (value == nullptr) {
        co_return fail(Code::missing, "{} has no attribute {}", quoted_text(vdi->name),
                       quoted_text(request.key()));
    }
    pb::Attribute attribute = request;
    attribute.set_value(**value);
    co_return attribute;
}

}  // namespace sheepfold::api
