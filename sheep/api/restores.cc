#include "api/restores.h"

namespace sheepfold::api {

std::vector<catalog::StageId> abandoned_restores(const Context& context) {
    std::vector<catalog::StageId> abandoned;
    const membership::View& view = context.membership.view();
    if (!view.serving) return abandoned;
    const NodeId self = context.membership.self().id;
    for (const auto& [stage, vdi] : view.catalog->staged) {
        const Member* owner = view.catalog->vdis.at(vdi).owner_in(*view.serving);
        if (owner == nullptr ? view.serving->members.front().id == self
                             : owner->id == self && !context.restores.contains(stage))
            abandoned.push_back(stage);
    }
    return abandoned;
}

Task<> discard_abandoned_restores(Context& context) {
    constexpr Duration kDiscardPatience = 5s;
    constexpr Duration kDiscardPause = 200ms;
    while (true) {
        const std::vector<catalog::StageId> abandoned = abandoned_restores(context);
        if (abandoned.empty()) co_await context.membership.view_changed().wait();
        for (const catalog::StageId stage : abandoned) {
            catalog::Action discard = catalog::Discard{.stage = stage};
            const auto done =
                co_await context.membership.change(std::move(discard), now() + kDiscardPatience);
            if (!done) co_await sleep_for(kDiscardPause);
        }
    }
}

}  // namespace sheepfold::api
