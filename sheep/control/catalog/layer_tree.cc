#include "control/catalog/layer_tree.h"

#include <ranges>
#include <set>

namespace sheepfold::catalog {

LayerTree::Edge LayerTree::Edge::to(const Node& child) {
    return {.parent = child.parent,
            .fewer_copies = static_cast<std::uint8_t>(UINT8_MAX - child.wanted.copies),
            .child = child.id};
}

std::vector<LayerId> LayerTree::children_of(LayerId id, std::size_t limit) const {
    std::vector<LayerId> children;
    for (auto edge = edges_.lower_bound({.parent = id});
         edge != edges_.end() && edge->first.parent == id && children.size() < limit; ++edge) {
        children.push_back(edge->first.child);
    }
    return children;
}

LayerId LayerTree::only_child_of(LayerId id) const {
    auto edge = edges_.lower_bound({.parent = id});
    if (edge == edges_.end() || edge->first.parent != id) return {};
    const LayerId child = edge->first.child;
    ++edge;
    return edge != edges_.end() && edge->first.parent == id ? LayerId() : child;
}

void LayerTree::for_each_reader(LayerId id, const std::function<bool(VdiId)>& visit, LayerId except) const {
    // Each layer on the way up, with the edge to its next child.
    std::vector<std::pair<LayerId, SharedSet<Edge>::Iterator>> path;
    const auto enter = [&](LayerId layer) {
        path.emplace_back(layer, edges_.lower_bound({.parent = layer}));
        const VdiId named = at(layer).named;
        return !named || visit(named);
    };
    for (bool wanted = enter(id); wanted && !path.empty();) {
        auto& [layer, edge] = path.back();
        if (edge == edges_.end() || edge->first.parent != layer) {
            path.pop_back();
            continue;
        }
        const LayerId child = edge->first.child;
        ++edge;
        if (child != except) wanted = enter(child);
    }
}

LayerId LayerTree::oldest_in(PoolId pool) const {
    // Ids grow with time.
    const auto first = by_pool_.lower_bound({pool, LayerId()});
    return first != by_pool_.end() && first->first.first == pool ? first->first.second : LayerId();
}

void LayerTree::list_pools(const Layer& layer) {
    by_pool_.put({layer.scheme.pool, layer.id});
    if (layer.scheme.code) by_pool_.put({layer.scheme.fragments, layer.id});
}

void LayerTree::unlist_pools(const Layer& layer) {
    by_pool_.erase({layer.scheme.pool, layer.id});
    if (layer.scheme.code) by_pool_.erase({layer.scheme.fragments, layer.id});
}

bool LayerTree::is_busy(const Layer& layer) const {
    if (layer.work != Layer::Work::none) return true;
    // Only an only child sinks, and its parent has no name under which it could get another.
    const LayerId child = only_child_of(layer.id);
    return child && at(child).work == Layer::Work::sinking;
}

LayerTree::Descent LayerTree::descent_of(const Node& layer) const {
    if (layer.parent && !at(layer.parent).named && only_child_of(layer.parent)) {
        // A parent that is busy, or has the wrong scheme, has its turn first.
        const Layer& parent = at(layer.parent);
        const bool may_sink = !is_busy(layer) && !is_busy(parent) && parent.scheme == layer.wanted;
        return may_sink ? Descent::into_parent : Descent::none;
    }
    return layer.scheme == layer.wanted || is_busy(layer) ? Descent::none : Descent::into_new_layer;
}

void LayerTree::link(const Node& child) {
    if (!child.parent) return;
    // A former only child may no longer sink.
    if (const LayerId sibling = with_work_.empty() ? LayerId() : only_child_of(child.parent))
        changed_.push_back(sibling);
    edges_.put(Edge::to(child));
    changed_.push_back(child.parent);
}

void LayerTree::unlink(const Node& child) {
    if (!child.parent) return;
    edges_.erase(Edge::to(child));
    changed_.push_back(child.parent);
}

void LayerTree::put(const Layer& layer) {
    // Most layers have the scheme that is wanted of them.
    Node node{{}, VdiId(), Scheme(), layer.scheme};
    if (const Node* old = nodes_.find(layer.id)) {
        node = *old;
        unlink(node);
        if (node.scheme != layer.scheme) unlist_pools(node);
    }
    if (node.scheme != layer.scheme) list_pools(layer);
    static_cast<Layer&>(node) = layer;
    link(node);
    nodes_.put(layer.id, node);
    changed_.push_back(layer.id);
}

void LayerTree::erase(LayerId id) {
    const Node* node = nodes_.find(id);
    if (node == nullptr) return;
    unlink(*node);
    unlist_pools(*node);
    with_work_.erase(id);
    branch_points_.erase(id);
    nodes_.erase(id);
    changed_.push_back(id);
}

void LayerTree::name(LayerId id, VdiId vdi, Scheme scheme) {
    const Node* old = nodes_.find(id);
    if (old == nullptr || (old->named == vdi && old->named_scheme == scheme)) return;
    Node& node = nodes_.edit(id);
    node.named = vdi;
    node.named_scheme = scheme;
    changed_.push_back(id);
}

void LayerTree::unname(LayerId id, VdiId vdi) {
    if (const Node* node = nodes_.find(id); node != nullptr && node->named == vdi)
        name(id, VdiId(), Scheme());
}

void LayerTree::tidy_changed() {
    std::ranges::sort(changed_);
    changed_.erase(std::ranges::unique(changed_).begin(), changed_.end());
}

bool LayerTree::is_sound() {
    tidy_changed();
    std::size_t present = 0;
    for (const LayerId id : changed_) {
        if (contains(id)) {
            ++present;
        } else if (!children_of(id, 1).empty()) {
            return false;
        }
    }
    const bool all_changed = present == size();
    std::set<LayerId> grounded{LayerId()};
    for (const LayerId id : changed_) {
        const Node* node = nodes_.find(id);
        if (node == nullptr) continue;
        if (node->work == Layer::Work::sinking && !only_child_of(node->parent)) return false;
        // Every circle has a layer whose parent is no older, so if all are looked at, the others need no
        // walk.
        if (node->parent < id && all_changed) continue;
        std::set<LayerId> path;
        for (LayerId next = id; !grounded.contains(next); next = at(next).parent) {
            if (!path.insert(next).second) return false;
        }
        grounded.merge(path);
    }
    return true;
}

void LayerTree::pass_wishes_down(LayerId id) {
    for (const Node* node = nodes_.find(id); node != nullptr; node = nodes_.find(node->parent)) {
        Scheme wanted = node->named_scheme;
        if (const auto edge = edges_.lower_bound({.parent = node->id});
            edge != edges_.end() && edge->first.parent == node->id &&
            at(edge->first.child).wanted.copies > wanted.copies)
            wanted = at(edge->first.child).wanted;
        if (wanted == node->wanted) return;
        Node& changed = nodes_.edit(node->id);
        unlink(changed);
        changed.wanted = wanted;
        link(changed);
        node = &changed;
    }
}

void LayerTree::review(LayerId id) {
    const Node* node = nodes_.find(id);
    if (node == nullptr) return;
    if (node->named || children_of(id, 2).size() < 2) {
        branch_points_.erase(id);
    } else if (!branch_points_.contains(id)) {
        branch_points_.put(id);
    }
    if (node->work == Layer::Work::none && descent_of(*node) == Descent::none) {
        with_work_.erase(id);
    } else if (!with_work_.contains(id)) {
        with_work_.put(id);
    }
}

void LayerTree::settle() {
    tidy_changed();
    // Children are mostly younger, so in this order few layers change twice.
    for (const std::vector<LayerId> first = changed_; const LayerId id : std::views::reverse(first))
        pass_wishes_down(id);
    for (const std::vector<LayerId> all = changed_; const LayerId id : all) {
        if (const Node* node = nodes_.find(id); node != nullptr && !node->wanted) erase(id);
    }
    tidy_changed();
    for (const LayerId id : std::exchange(changed_, {})) {
        review(id);
        const LayerId child = only_child_of(id);
        if (child && (with_work_.contains(child) || !at(id).named || at(child).scheme != at(child).wanted))
            review(child);
    }
}

}  // namespace sheepfold::catalog
