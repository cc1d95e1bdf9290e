#include "volume/comparison.h"

namespace sheepfold::volume {
namespace {

constexpr Duration kRetryPause = 50ms;

}  // namespace

/// Each side from the top down, so that a block that sinks meanwhile is still met.
Task<Result<Comparison::Layers>> Comparison::layers_between() const {
    const auto current = co_await gateway_.current_catalog();
    if (!current) co_return fail(Code::retry, "{}", current.error().message);
    const catalog::Vdi* vdi = (*current)->find(vdi_);
    const catalog::Vdi* snapshot = (*current)->find(snapshot_);
    if (vdi == nullptr) co_return fail(Code::missing, "the VDI has been deleted");
    if (snapshot_ && (snapshot == nullptr || !snapshot->is_snapshot()))
        co_return fail(Code::missing, "the snapshot to compare with has been deleted");

    Layers ours = (*current)->chain(vdi->layer);
    Layers theirs = (*current)->chain(snapshot == nullptr ? LayerId() : snapshot->layer);
    while (!ours.empty() && !theirs.empty() && ours.back().id == theirs.back().id) {
        ours.pop_back();
        theirs.pop_back();
    }
    ours.insert(ours.end(), theirs.begin(), theirs.end());
    co_return ours;
}

template <typename Answer, typename Ask>
Task<Result<Answer>> Comparison::on_steady_layers(Ask ask) const {
    while (!client_.closed) {
        const auto before = co_await layers_between();
        if (!before && before.error().code != Code::retry) co_return pass_on(before);
        Result<Answer> answer = fail(Code::retry, "the cluster does not serve");
        if (const GatewayEpochPointer serving = gateway_.context().serving; before && serving) {
            answer = co_await ask(serving, *before);
            const auto after = co_await layers_between();
            const bool lasting = answer || answer.error().code == Code::corrupt;
            if (lasting && after && *after == *before) co_return answer;
        }
        if (now() >= client_.deadline)
            co_return fail(Code::unavailable, "{}",
                           answer ? "the layers keep changing" : answer.error().message);
        co_await sleep_for(kRetryPause);
    }
    co_return fail(Code::closed, "the volume has been closed");
}

Task<Result<std::vector<std::uint32_t>>> Comparison::objects(Selection selection) const {
    return on_steady_layers<std::vector<std::uint32_t>>(
        [selection](const GatewayEpochPointer& serving, const Layers& layers) {
            return list_objects(serving, layers, selection);
        });
}

Task<Result<std::vector<bool>>> Comparison::blocks(Lookup lookup) const {
    const auto ask = [lookup](const GatewayEpochPointer& serving, const Layers& layers) {
        return look_up(serving, layers, lookup);
    };
    const auto found = co_await on_steady_layers<Findings>(ask);
    if (!found) co_return pass_on(found);
    std::vector<bool> marks;
    marks.reserve(found->blocks.size());
    for (const Finding& block : found->blocks) marks.push_back(block.layer || block.lost);
    co_return marks;
}

}  // namespace sheepfold::volume
