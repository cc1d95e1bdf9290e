#include "api/audit.h"
#include "api/requests.h"
#include "api/room.h"
#include "sheepfold/base/units.h"

namespace sheepfold::api {
namespace {

constexpr Duration kRestPatience = 10s;

}  // namespace

Task<Result<pb::VdiInfo>> change_and_describe(Context& context, catalog::Action action,
                                              const std::string& name, const Caller& caller) {
    if (auto done = co_await context.change(std::move(action), caller); !done) co_return pass_on(done);
    co_return describe_vdi(context, name);
}

Task<Result<catalog::Vdi>> find_writable(Context& context, const std::string& name) {
    const auto catalog = co_await context.current_catalog();
    if (!catalog) co_return pass_on(catalog);
    const auto vdi = (*catalog)->find_writable(name);
    if (!vdi) co_return pass_on(vdi);
    co_return **vdi;
}

Task<Result<>> change_at_rest(Context& context, VdiId vdi, const volume::Ownership::ActionMaker& make_action,
                              const Caller& caller) {
    const volume::Gateways::Lane& lane = context.gateways.lane_of(vdi);
    co_return co_await run_on(*lane.thread, [&]() -> Task<Result<>> {
        const std::shared_ptr<volume::SharedVdi> disk = lane.gateway->shared(vdi);
        const volume::Client client{.deadline = now() + kRestPatience};
        const volume::Ownership::ActionMaker make_order = [&](const catalog::Claim& claim) {
            return order_by(caller, make_action(claim).action,
                            *lane.gateway->context().cluster.view().catalog);
        };
        co_return co_await disk->ownership().change_at_rest(client, make_order);
    });
}

Result<catalog::Catalog> rehearse(const catalog::Catalog& catalog, VdiId vdi,
                                  const volume::Ownership::ActionMaker& make_action) {
    const catalog::Vdi* found = catalog.find(vdi);
    const catalog::Claim claim{.vdi = vdi,
                               .generation = found == nullptr ? OwnerGeneration() : found->generation,
                               .epoch = catalog.position.epoch};
    catalog::Catalog after = catalog;
    if (auto applied = after.apply({.action = make_action(claim).action}); !applied) return pass_on(applied);
    return after;
}

Task<Result<pb::VdiInfo>> vdi_create(Context& context, const pb::CreateVdi& request, const Caller& caller) {
    const catalog::CreateVdi create{.name = request.name(),
                                    .size = request.size(),
                                    .copies = request.copies(),
                                    .time = wall_time(),
                                    .storage = StorageWish::from(request.storage())};
    return change_and_describe(context, create, request.name(), caller);
}

Task<Result<pb::VdiInfo>> vdi_rollback(Context& context, const pb::VdiChange& request, const Caller& caller) {
    const auto vdi = co_await find_writable(context, request.name());
    if (!vdi) co_return pass_on(vdi);
    const volume::Ownership::ActionMaker roll_back = [&](const catalog::Claim& claim) {
        return catalog::Rollback{.claim = claim, .tag = request.tag()};
    };
    if (auto able = rehearse(*context.membership.view().catalog, vdi->id, roll_back); !able)
        co_return pass_on(able);
    if (auto done = co_await change_at_rest(context, vdi->id, roll_back, caller); !done)
        co_return pass_on(done);
    co_return describe_vdi(context, vdi->id);
}

Task<Result<pb::VdiInfo>> vdi_clone(Context& context, const pb::VdiChange& request, const Caller& caller) {
    const catalog::Clone clone{.snapshot = request.source(),
                               .name = request.name(),
                               .time = wall_time(),
                               .copies = request.copies(),
                               .storage = StorageWish::from(request.storage())};
    return change_and_describe(context, clone, request.name(), caller);
}

Task<Result<pb::VdiInfo>> vdi_resize(Context& context, const pb::VdiChange& request, const Caller& caller) {
    return change_and_describe(context, catalog::Resize{.name = request.name(), .size = request.size()},
                               request.name(), caller);
}

Task<Result<pb::VdiInfo>> vdi_flatten(Context& context, const pb::VdiChange& request, const Caller& caller) {
    const catalog::Action flatten = catalog::Flatten{.name = request.name()};
    if (auto fits = co_await check_work(context, flatten); !fits) co_return pass_on(fits);
    co_return co_await change_and_describe(context, flatten, request.name(), caller);
}

Task<Result<pb::VdiInfo>> vdi_alter_copy(Context& context, const pb::VdiChange& request,
                                         const Caller& caller) {
    const auto vdi = co_await find_writable(context, request.name());
    if (!vdi) co_return pass_on(vdi);
    catalog::AlterCopies alter{
        .name = request.name(), .copies = request.copies(), .storage = StorageWish::from(request.storage())};
    const catalog::Action action = alter;
    if (auto fits = co_await check_work(context, action); !fits) co_return pass_on(fits);
    if (context.membership.view().catalog->level < kLevel2)
        co_return co_await change_and_describe(context, action, request.name(), caller);
    const volume::Ownership::ActionMaker make = [&alter](const catalog::Claim& claim) {
        alter.claim = claim;
        return alter;
    };
    if (auto done = co_await change_at_rest(context, vdi->id, make, caller); !done) co_return pass_on(done);
    co_return describe_vdi(context, vdi->id);
}

Task<Result<pb::VdiInfo>> vdi_cancel(Context& context, const pb::VdiName& request, const Caller& caller) {
    const auto vdi = co_await find_writable(context, request.name());
    if (!vdi) co_return pass_on(vdi);
    if (context.membership.view().catalog->level < kLevel2) co_return catalog::needs_level(kLevel2);
    const volume::Ownership::ActionMaker cancel = [](const catalog::Claim& claim) {
        return catalog::CancelWork{.claim = claim};
    };
    if (auto done = co_await change_at_rest(context, vdi->id, cancel, caller); !done) co_return pass_on(done);
    co_return describe_vdi(context, vdi->id);
}

Task<Result<pb::Nothing>> vdi_setattr(Context& context, const pb::Attribute& request, const Caller& caller) {
    catalog::SetAttribute change{
        .name = request.name(), .key = request.key(), .exclusive = request.exclusive()};
    if (request.has_value()) change.value = request.value();
    catalog::Action action = std::move(change);
    if (auto done = co_await context.change(std::move(action), caller); !done) co_return pass_on(done);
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

Task<Result<pb::AttributeList>> vdi_listattr(Context& context, const pb::VdiName& request) {
    const auto vdi = co_await find_writable(context, request.name());
    if (!vdi) co_return pass_on(vdi);
    const auto& attributes = context.membership.view().catalog->attributes;
    pb::AttributeList list;
    for (auto entry = attributes.lower_bound({vdi->id, ""});
         entry != attributes.end() && entry->first.first == vdi->id; ++entry) {
        pb::Attribute& attribute = *list.add_attributes();
        attribute.set_key(entry->first.second);
        attribute.set_value(*entry->second);
    }
    co_return list;
}

}  // namespace sheepfold::api
