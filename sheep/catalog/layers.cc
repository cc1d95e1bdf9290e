#include "catalog/layers.h"

#include <ranges>

#include "catalog/actions.h"
#include "catalog/layer_tree.h"

namespace sheepfold::catalog {
using Work = Layer::Work;

LayerId add_layer(Catalog& catalog, LayerId parent, VdiId family, std::uint8_t copies) {
    const LayerId id(catalog.next_id++);
    catalog.layers.put(id, {.id = id, .parent = parent, .family = family, .copies = copies});
    if (catalog.level >= kLevel2) catalog.layers.edit(id).born = catalog.position.epoch;
    return id;
}

void touch_layer(Catalog& catalog, LayerId layer) {
    if (catalog.level >= kLevel2) catalog.layers.edit(layer).changed = catalog.position.epoch;
}

void push_layer(Catalog& catalog, Vdi& vdi) {
    touch_layer(catalog, vdi.layer);
    vdi.layer = add_layer(catalog, vdi.layer, catalog.layers.at(vdi.layer).family, vdi.copies);
    vdi.tenure = vdi.tenure.next();
}

void prune_layers(Catalog& catalog) {
    Tree tree(catalog);
    for (const auto before = catalog.layers; const auto& [id, layer] : before) {
        if (tree[id].wanted_copies == 0) catalog.layers.erase(id);
    }
    prune_gaps(catalog);
}

std::vector<Chore> find_chores(const Catalog& catalog) {
    if (!catalog.may_have_chores) return {};
    Tree tree(catalog);
    std::vector<Chore> chores;
    for (const auto& [id, layer] : catalog.layers) {
        if (layer.work != Work::none || tree.descent_of(layer) != Tree::Descent::none) {
            chores.push_back({.layer = id, .writer = tree.writer_of(id)});
        }
    }
    return chores;
}

ClassBlocks count_by_class(const Catalog& catalog, const BlockCounts& blocks, Moment moment) {
    const auto blocks_in = [&blocks](const Layer& layer) {
        const auto count = blocks.find(layer.id);
        return count == blocks.end() ? 0 : count->second;
    };
    Tree tree(catalog);
    ClassBlocks counts;
    for (const auto& [id, layer] : catalog.layers) {
        if (moment == Moment::at_present) {
            counts[layer.copies] += blocks_in(layer);
        } else {
            counts[tree[id].wanted_copies] +=
                layer.work == Work::filling ? blocks_in(std::ranges::max(catalog.chain(id), {}, blocks_in))
                                            : blocks_in(layer);
        }
    }
    return counts;
}

std::map<VdiId, Standing> find_standings(const Catalog& catalog, const BlockCounts& blocks) {
    Tree tree(catalog);
    std::set<LayerId> busy;
    for (const Chore& chore : find_chores(catalog)) busy.insert(chore.layer);

    // As for a VDI whose newest layer it is. Each is worked out once, from that of its parent.
    std::map<LayerId, Standing> known{{LayerId(), {}}};
    std::map<VdiId, Standing> standings;
    for (const auto& [id, vdi] : catalog.vdis) {
        std::vector<const Layer*> path;
        for (LayerId at = vdi.layer; !known.contains(at); at = path.back()->parent)
            path.push_back(&catalog.layers.at(at));
        for (const Layer* layer : std::views::reverse(path)) {
            Standing standing = known.at(layer->parent);
            const Tree::Node& parent = tree[layer->parent];
            if (parent.named != nullptr) standing.parent = parent.named->id;
            if (parent.named != nullptr || parent.children > 1)
                standing.shared_blocks += std::exchange(standing.own_blocks, 0);
            if (const auto count = blocks.find(layer->id); count != blocks.end())
                standing.own_blocks += count->second;
            standing.moving |= busy.contains(layer->id);
            known[layer->id] = standing;
        }
        standings[id] = known.at(vdi.layer);
    }
    return standings;
}

Result<> perform(Catalog& catalog, const BeginSinking& begin) {
    const auto found = catalog.layers.find(begin.layer);
    Tree tree(catalog);
    const Tree::Descent descent =
        found == catalog.layers.end() ? Tree::Descent::none : tree.descent_of(found->second);
    if (descent == Tree::Descent::none || tree.writer_of(begin.layer) != begin.claim.vdi) {
        return fail(Code::retry, "the layer has changed meanwhile");
    }
    if (begin.claim.vdi) {
        const auto vdi = check_claim(catalog, begin.claim);
        if (!vdi) return pass_on(vdi);
        (*vdi)->tenure = begin.claim.tenure.next();
    }
    Layer& layer = catalog.layers.edit(begin.layer);
    if (descent == Tree::Descent::into_parent) {
        layer.work = Work::sinking;
    } else {
        // Sinking begins with a later change, by when every reader knows of the new layer.
        layer.parent = add_layer(catalog, layer.parent, layer.family, tree[layer.id].wanted_copies);
    }
    return {};
}

Result<> perform(Catalog& catalog, const FinishWork& finish) {
    const auto found = catalog.layers.find(finish.layer);
    if (found == catalog.layers.end() ||
        found->second.work != (finish.sank ? Work::sinking : Work::filling)) {
        return fail(Code::retry, "the layer has changed meanwhile");
    }
    touch_layer(catalog, finish.sank ? found->second.parent : finish.layer);
    Layer& layer = catalog.layers.edit(finish.layer);
    if (std::exchange(layer.work, Work::none) == Work::filling) {
        layer.parent = LayerId();
    } else {
        const Layer sunk = layer;
        for (const auto before = catalog.vdis; const auto& [id, vdi] : before) {
            if (vdi.layer == sunk.id) catalog.vdis.edit(id).layer = sunk.parent;
        }
        for (const auto before = catalog.layers; const auto& [id, child] : before) {
            if (child.parent == sunk.id) catalog.layers.edit(id).parent = sunk.parent;
        }
    }
    prune_layers(catalog);
    return {};
}

}  // namespace sheepfold::catalog
