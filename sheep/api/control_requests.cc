// Locks, protection and limits.

#include "api/requests.h"

namespace sheepfold::api {
namespace {

catalog::LockHolder holder_for(const Context& context, const pb::LockOrder& order, const Caller& caller) {
    if (!order.client().empty()) return {.client = order.client()};
    // One that is no admin speaks for itself, and not for all clients of a node.
    const auto* rights = context.membership.view().catalog->clients.find(caller.client);
    if (!caller.client.empty() && (rights == nullptr || !(*rights)->admin)) return {.client = caller.client};
    return {.node = context.membership.self().id};
}

}  // namespace

Task<Result<pb::VdiInfo>> vdi_lock(Context& context, const pb::LockOrder& request, const Caller& caller) {
    const auto vdi = co_await find_writable(context, request.name());
    if (!vdi) co_return pass_on(vdi);
    const catalog::LockHolder holder = holder_for(context, request, caller);
    const volume::Ownership::ActionMaker make = [&](const catalog::Claim& claim) -> catalog::Order {
        if (request.unlock())
            return catalog::Unlock{.claim = claim, .holder = holder, .force = request.force()};
        return catalog::Lock{
            .claim = claim, .holder = holder, .shared = request.shared(), .force = request.force()};
    };
    const auto after = rehearse(*context.membership.view().catalog, vdi->id, make);
    if (!after) co_return pass_on(after);
    if (after->vdis.at(vdi->id).controls() != vdi->controls()) {
        if (auto done = co_await change_at_rest(context, vdi->id, make, caller); !done)
            co_return pass_on(done);
    }
    co_return describe_vdi(context, vdi->id);
}

Task<Result<pb::VdiInfo>> vdi_protect(Context& context, const pb::Protection& request, const Caller& caller) {
    return change_and_describe(context, catalog::Protect{.name = request.name(), .cancel = request.cancel()},
                               request.name(), caller);
}

Task<Result<pb::VdiInfo>> vdi_limit(Context& context, const pb::LimitOrder& request, const Caller& caller) {
    catalog::SetLimits limits{.name = request.name()};
    if (request.has_iops()) limits.iops = request.iops();
    if (request.has_bandwidth()) limits.bandwidth = request.bandwidth();
    return change_and_describe(context, limits, request.name(), caller);
}

}  // namespace sheepfold::api
