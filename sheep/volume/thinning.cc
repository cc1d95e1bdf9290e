#include "volume/thinning.h"

namespace sheepfold::volume {
namespace {

using catalog::Layer;

/// Those of `blocks` that no branch reads.
Task<Result<BlockSet>> find_unread(GatewayEpochPointer serving, const Branches& branches, std::uint32_t index,
                                   BlockSet blocks) {
    for (const std::vector<Layer>& branch : branches) {
        BlockSet overwritten;
        for (const Layer& layer : branch) {
            if ((blocks & ~overwritten).none()) break;
            // A flattening can be called off, and its copies then go.
            if (layer.work == Layer::Work::filling) continue;
            const auto held = co_await held_everywhere(serving, layer, index);
            if (!held) co_return held;
            overwritten |= *held;
        }
        blocks &= overwritten;
    }
    co_return blocks;
}

Task<Result<>> drop_blocks(Writer& writer, const Writer::Ticket& ticket, BlockRange range) {
    co_return co_await writer.send(ticket, range, Buffer(), Write::Filler::nothing);
}

}  // namespace

Branches branches_of(const catalog::Catalog& catalog, LayerId layer) {
    Branches branches;
    for (std::vector<LayerId> ahead = catalog.layers.children_of(layer); !ahead.empty();) {
        const catalog::LayerTree::Node& node = catalog.layers.at(ahead.back());
        ahead.pop_back();
        if (!node.named) {
            std::ranges::copy(catalog.layers.children_of(node.id), std::back_inserter(ahead));
            continue;
        }
        std::vector<Layer>& branch = branches.emplace_back();
        for (LayerId at = node.id; at != layer; at = branch.back().parent)
            branch.push_back(catalog.layers.at(at));
    }
    return branches;
}

Task<Result<>> thin_object(Gateway& gateway, GatewayEpochPointer serving, Writer& writer, Layer layer,
                           const Branches& branches, std::uint32_t index) {
    const ObjectId object = layer.object(index, serving->buckets());
    // A new version would outdate the copy of an absent holder, which has all that anybody reads.
    if (misses_a_node(*serving, object.shard)) co_return {};
    const auto ticket = co_await writer.prepare(object, 0);
    if (!ticket) co_return pass_on(ticket);
    const auto held = co_await held_everywhere(serving, layer, index);
    if (!held) co_return pass_on(held);
    const auto unread = co_await find_unread(serving, branches, index, *held);
    if (!unread) co_return pass_on(unread);
    if (unread->none()) co_return {};

    // A layer that has left its branch meanwhile may have taken another's blocks.
    const auto catalog = co_await gateway.current_catalog();
    if (!catalog || !(*catalog)->layers.contains(layer.id) || branches_of(**catalog, layer.id) != branches)
        co_return fail(Code::retry, "the branches have changed meanwhile");
    std::vector<Task<Result<>>> writes;
    for (std::uint32_t first = 0, end = 0; first < kBlocksPerObject; first = end) {
        while (end < kBlocksPerObject && (*unread)[end] == (*unread)[first]) ++end;
        if ((*unread)[first])
            writes.push_back(drop_blocks(writer, *ticket, {.first = first, .count = end - first}));
    }
    co_return co_await all_succeed(std::move(writes));
}

}  // namespace sheepfold::volume
