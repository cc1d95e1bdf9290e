#include "catalog/layers.h"

#include <ranges>
#include <unordered_map>

#include "catalog/actions.h"

namespace sheepfold::catalog {
namespace {

using Work = Layer::Work;

/// What follows for each layer from those above it.
class Tree {
public:
    enum class Descent : std::uint8_t { none, into_parent, into_new_layer };

    struct Node {
        const Vdi* named = nullptr;
        std::size_t children = 0;
        /// The most that any VDI which reads the layer asks for.
        std::uint8_t wanted_copies = 0;
        /// Blocks are sinking into it.
        bool receives = false;
    };

    explicit Tree(const Catalog& catalog) : catalog_(catalog), nodes_(catalog.layers.size()) {
        for (const auto& [id, layer] : catalog.layers) {
            if (!layer.parent) continue;
            ++nodes_[layer.parent].children;
            nodes_[layer.parent].receives |= layer.work == Work::sinking;
        }
        for (const auto& [id, vdi] : catalog.vdis) {
            nodes_[vdi.layer].named = &vdi;
            for (LayerId at = vdi.layer; at && nodes_[at].wanted_copies < vdi.copies;
                 at = catalog.layers.at(at).parent) {
                nodes_[at].wanted_copies = vdi.copies;
            }
        }
    }

    const Node& operator[](LayerId id) { return nodes_[id]; }

    VdiId writer_of(LayerId id) {
        const Vdi* vdi = nodes_[id].named;
        return vdi == nullptr || vdi->is_snapshot() ? VdiId() : vdi->id;
    }

    Descent descent_of(const Layer& layer) {
        if (is_busy(layer)) return Descent::none;
        const std::uint8_t wanted = nodes_[layer.id].wanted_copies;
        if (layer.parent && nodes_[layer.parent].named == nullptr && nodes_[layer.parent].children == 1) {
            // A parent that is busy, or has the wrong number of copies, has its turn first.
            const Layer& parent = catalog_.layers.at(layer.parent);
            return !is_busy(parent) && parent.copies == wanted ? Descent::into_parent : Descent::none;
        }
        return layer.copies == wanted ? Descent::none : Descent::into_new_layer;
    }

private:
    struct Hash {
        std::size_t operator()(LayerId id) const noexcept { return id.value; }
    };

    bool is_busy(const Layer& layer) { return layer.work != Work::none || nodes_[layer.id].receives; }

    const Catalog& catalog_;
    std::unordered_map<LayerId, Node, Hash> nodes_;
};

}  // namespace

LayerId add_layer(Catalog& catalog, LayerId parent, VdiId family, std::uint8_t copies) {
    const LayerId id(catalog.next_id++);
    catalog.layers.put(id, {.id = id, .parent = parent, .family = family, .copies = copies});
    return id;
}

void prune_layers(Catalog& catalog) {
    Tree tree(catalog);
    for (const auto before = catalog.layers; const auto& [id, layer] : before) {
        if (tree[id].wanted_copies == 0) catalog.layers.erase(id);
    }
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

/// The new layer goes below the VDI's own snapshots, so that they come free of the origin too.
Result<> perform(Catalog& catalog, const Flatten& flatten) {
    const auto found = catalog.find(flatten.name);
    if (!found) return pass_on(found);
    const Vdi& vdi = **found;
    std::set<LayerId> foreign;
    for (const auto& [id, other] : catalog.vdis) {
        if (other.name == vdi.name) continue;
        for (LayerId at = other.layer; at && foreign.insert(at).second;) at = catalog.layers.at(at).parent;
    }
    Tree tree(catalog);
    const std::vector<Layer> chain = catalog.chain(vdi.layer);
    // Clones of this VDI read its own snapshots too, which does not make those foreign.
    auto lowest = chain.begin();
    for (auto layer = chain.begin(); layer != chain.end(); ++layer) {
        const Vdi* named = tree[layer->id].named;
        if (named != nullptr && named->name != vdi.name) break;
        if (named != nullptr) lowest = layer;
    }
    while (lowest->parent && (lowest->work == Work::sinking || !foreign.contains(lowest->parent))) ++lowest;
    if (!lowest->parent || lowest->work == Work::filling) return {};

    const LayerId added = add_layer(catalog, lowest->parent, lowest->family, tree[lowest->id].wanted_copies);
    catalog.layers.edit(added).work = Work::filling;
    catalog.layers.edit(lowest->id).parent = added;
    return {};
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
