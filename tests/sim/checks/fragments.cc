#include "sim/checks/fragments.h"

#include "coding/generation.h"

namespace sheepfold::sim {
namespace {

/// Null if the holder has nothing there, or there is no holder.
const Inventory::Copy* at_its_holder(std::span<const Inventory> members, const ObjectId& object) {
    const Inventory& any = members.front();
    const Holders holders =
        Placement(*any.latest, any.catalog.redundancies.at(object.shard.pool)).holders(object.shard.bucket);
    for (const Inventory& member : members) {
        const auto copy = member.copies.find(object);
        if (holders.contains(member.node) && copy != member.copies.end()) return &copy->second;
    }
    return nullptr;
}

Result<> check_slot(std::span<const Inventory> members, const coding::Stripe& stripe,
                    const Inventory::Copy& map, bool may_have_lost) {
    std::optional<coding::Reference> reference;
    for (const BlockInfo& block : map.blocks) {
        const auto one = coding::Reference::unpack(block.checksum);
        if (block.state == BlockState::coded && one.slot == stripe.first.index % coding::kSlots)
            reference = one;
    }
    const Inventory& any = members.front();
    const Placement placement(*any.latest, any.catalog.redundancies.at(stripe.first.shard.pool));
    for (unsigned position = 0; position < stripe.code.fragments(); ++position) {
        const ObjectId fragment = stripe.fragment(position);
        if (placement.holders(fragment.shard.bucket).nodes.empty()) continue;
        const Inventory::Copy* copy = at_its_holder(members, fragment);
        const bool is_there = copy != nullptr && !coding::is_vacancy(copy->state.version);
        if (!reference && is_there && !map.state.unsettled && !may_have_lost)
            return fail(Code::corrupt, "nothing refers to {}", to_string(fragment));
        if (!reference || may_have_lost) continue;
        if (!is_there || coding::stamp_of(copy->state.version) != reference->stamp ||
            copy->spots.size() != reference->rows + 1)
            return fail(Code::corrupt, "the holder of {} does not have all of it", to_string(fragment));
    }
    return {};
}

}  // namespace

Result<> check_fragments(std::span<const Inventory> members, bool may_have_lost) {
    for (const Inventory& member : members) {
        for (const auto& [object, copy] : member.copies) {
            const catalog::LayerTree::Node* layer = member.catalog.layers.nodes().find(object.layer);
            if (layer == nullptr || !layer->scheme.code || object.shard.pool != layer->scheme.pool ||
                at_its_holder(members, object) != &copy)
                continue;
            for (std::uint32_t slot = 0; slot < coding::kSlots; ++slot) {
                const auto stripe =
                    coding::Stripe::of(*layer, object.index, slot, member.latest->parameters.buckets);
                if (auto sound = check_slot(members, stripe, copy, may_have_lost); !sound) return sound;
            }
        }
    }
    return {};
}

}  // namespace sheepfold::sim
