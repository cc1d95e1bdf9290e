#include "control/catalog/layers.h"

#include <ranges>

#include "control/catalog/actions.h"

namespace sheepfold::catalog {
using Work = Layer::Work;

LayerId add_layer(Catalog& catalog, LayerId parent, VdiId family, Scheme scheme) {
    const LayerId id(catalog.next_id++);
    const Epoch born = catalog.level >= kLevel2 ? catalog.position.epoch : Epoch();
    catalog.layers.put({.id = id, .parent = parent, .family = family, .scheme = scheme, .born = born});
    return id;
}

void touch_layer(Catalog& catalog, LayerId layer) {
    if (catalog.level < kLevel2) return;
    Layer touched = catalog.layers.at(layer);
    touched.changed = catalog.position.epoch;
    catalog.layers.put(touched);
}

void set_parent(Catalog& catalog, LayerId layer, LayerId parent) {
    Layer moved = catalog.layers.at(layer);
    moved.parent = parent;
    catalog.layers.put(moved);
}

void set_work(Catalog& catalog, LayerId layer, Work work) {
    Layer changed = catalog.layers.at(layer);
    changed.work = work;
    catalog.layers.put(changed);
}

void rebase(Catalog& catalog, Vdi vdi, LayerId base) {
    if (base == vdi.layer) touch_layer(catalog, base);
    vdi.layer = add_layer(catalog, base, catalog.layers.at(base).family, vdi.scheme);
    vdi.generation = vdi.generation.next();
    catalog.put(std::move(vdi));
}

std::vector<LayerJob> find_jobs(const Catalog& catalog) {
    std::vector<LayerJob> jobs;
    for (const auto& entry : catalog.layers.with_work())
        jobs.push_back({.layer = entry.first, .writer = catalog.writer_of(entry.first)});
    return jobs;
}

PoolBlocks count_by_pool(const Catalog& catalog, const BlockCounts& blocks, Moment moment) {
    PoolBlocks counts;
    for (const auto& [id, count] : blocks) {
        if (const LayerTree::Node* layer = catalog.layers.nodes().find(id))
            counts[(moment == Moment::at_present ? layer->scheme : layer->wanted).final_pool()] += count;
    }
    if (moment == Moment::at_present) return counts;

    const auto blocks_in = [&blocks](const Layer& layer) {
        const auto count = blocks.find(layer.id);
        return count == blocks.end() ? 0 : count->second;
    };
    for (const auto& entry : catalog.layers.with_work()) {
        const LayerTree::Node& layer = catalog.layers.at(entry.first);
        if (layer.work != Work::filling) continue;
        counts[layer.wanted.final_pool()] +=
            blocks_in(std::ranges::max(catalog.chain(layer.id), {}, blocks_in)) - blocks_in(layer);
    }
    return counts;
}

Standing Standings::of(const Vdi& vdi) {
    const LayerTree& tree = catalog_.layers;
    std::vector<const Layer*> path;
    for (LayerId at = vdi.layer; !known_.contains(at); at = path.back()->parent) path.push_back(&tree.at(at));
    for (const Layer* layer : std::views::reverse(path)) {
        Standing standing = known_.at(layer->parent);
        const VdiId named = layer->parent ? tree.at(layer->parent).named : VdiId();
        if (named) standing.parent = named;
        if (named || tree.children_of(layer->parent, 2).size() > 1)
            standing.shared_blocks += std::exchange(standing.own_blocks, 0);
        if (const auto count = blocks_.find(layer->id); count != blocks_.end())
            standing.own_blocks += count->second;
        standing.moving |= tree.with_work().contains(layer->id);
        known_[layer->id] = standing;
    }
    return known_.at(vdi.layer);
}

Result<> perform(Catalog& catalog, const BeginSinking& begin) {
    using Descent = LayerTree::Descent;
    const LayerTree::Node* found = catalog.layers.nodes().find(begin.layer);
    const Descent descent = found == nullptr ? Descent::none : catalog.layers.descent_of(*found);
    if (descent == Descent::none || catalog.writer_of(begin.layer) != begin.claim.vdi) {
        return fail(Code::retry, "the layer has changed meanwhile");
    }
    const LayerTree::Node layer = *found;
    if (begin.claim.vdi) {
        auto vdi = check_claim(catalog, begin.claim);
        if (!vdi) return pass_on(vdi);
        vdi->generation = begin.claim.generation.next();
        catalog.put(std::move(*vdi));
    }
    if (descent == Descent::into_parent) {
        set_work(catalog, layer.id, Work::sinking);
    } else {
        // Sinking begins with a later change, by when every reader knows of the new layer.
        set_parent(catalog, layer.id, add_layer(catalog, layer.parent, layer.family, layer.wanted));
    }
    return {};
}

Result<> perform(Catalog& catalog, const FinishWork& finish) {
    const LayerTree::Node* found = catalog.layers.nodes().find(finish.layer);
    if (found == nullptr || found->work != (finish.sank ? Work::sinking : Work::filling)) {
        return fail(Code::retry, "the layer has changed meanwhile");
    }
    const LayerTree::Node layer = *found;
    const LayerTree before = catalog.layers;
    touch_layer(catalog, finish.sank ? layer.parent : layer.id);
    set_work(catalog, layer.id, Work::none);
    if (!finish.sank) {
        set_parent(catalog, layer.id, LayerId());
        thin_beneath(catalog, before, layer.parent);
        return {};
    }
    if (layer.named) {
        Vdi vdi = catalog.vdis.at(layer.named);
        vdi.layer = layer.parent;
        catalog.put(std::move(vdi));
    }
    for (const LayerId child : catalog.layers.children_of(layer.id)) set_parent(catalog, child, layer.parent);
    // It could not be thinned while it sank.
    if (before.branch_points().contains(layer.id)) thin_beneath(catalog, before, layer.parent);
    return {};
}

void thin_beneath(Catalog& catalog, const LayerTree& before, LayerId layer) {
    if (catalog.level < kLevel2) return;
    LayerTree& layers = catalog.layers;
    layers.settle();
    while (layer && !layers.contains(layer)) layer = before.at(layer).parent;
    for (; layer && !layers.at(layer).named; layer = layers.at(layer).parent) {
        if (layers.branch_points().contains(layer) && !layers.is_busy(layers.at(layer)))
            set_work(catalog, layer, Work::thinning);
    }
}

Result<> perform(Catalog& catalog, const Thin& thin) {
    const LayerTree::Node* layer = catalog.layers.nodes().find(thin.layer);
    if (layer == nullptr || thin.epoch != catalog.position.epoch ||
        (layer->work != Work::thinning &&
         (thin.done || !catalog.layers.branch_points().contains(thin.layer) ||
          catalog.layers.is_busy(*layer))))
        return fail(Code::retry, "the layer has changed meanwhile");
    set_work(catalog, thin.layer, thin.done ? Work::none : Work::thinning);
    return {};
}

Result<> perform(Catalog& catalog, const Encode& encode) {
    const LayerTree::Node* layer = catalog.layers.nodes().find(encode.layer);
    if (layer == nullptr || encode.epoch != catalog.position.epoch ||
        (layer->work != Work::encoding &&
         (encode.done || !layer->scheme.code || catalog.writer_of(encode.layer) ||
          catalog.layers.is_busy(*layer))))
        return fail(Code::retry, "the layer has changed meanwhile");
    // An older copy of its maps may from now on refer to fragments that have been replaced.
    if (!encode.done) touch_layer(catalog, encode.layer);
    set_work(catalog, encode.layer, encode.done ? Work::none : Work::encoding);
    return {};
}

}  // namespace sheepfold::catalog
