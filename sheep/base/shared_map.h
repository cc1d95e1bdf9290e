#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <variant>
#include <vector>

#include "sheepfold/base/invariant.h"

namespace sheepfold {

/// An ordered map that is copied in constant time: a B-tree whose copies share the nodes that neither has
/// changed. Any number of threads may read a copy. A change ends all references into the copy that it
/// changes.
template <typename Key, typename Value = std::monostate>
class SharedMap {
public:
    using Entry = std::pair<Key, Value>;

private:
    struct Node;
    using NodePointer = std::shared_ptr<Node>;
    /// None of its keys is below the first.
    using Branch = std::pair<Key, NodePointer>;
    /// A leaf has entries, and any other node branches. None is empty.
    struct Node {
        std::vector<Entry> entries;
        std::vector<Branch> branches;
    };

public:
    class Iterator {
    public:
        const Entry& operator*() const { return leaf_->entries[position_]; }
        const Entry* operator->() const { return &**this; }
        Iterator& operator++() {
            if (++position_ < leaf_->entries.size()) return *this;
            const Key& last = leaf_->entries.back().first;
            return *this = first_unless(root_, root_, last,
                                        [&last](const Entry& e) { return !(last < e.first); });
        }
        bool operator==(const Iterator&) const = default;

    private:
        friend class SharedMap;

        const Node* root_ = nullptr;
        const Node* leaf_ = nullptr;
        std::size_t position_ = 0;
    };

    [[nodiscard]] Iterator begin() const { return lower_bound(Key()); }
    [[nodiscard]] Iterator end() const { return {}; }
    [[nodiscard]] Iterator lower_bound(const Key& key) const {
        if (!root_) return {};
        return first_unless(root_.get(), root_.get(), key, [&key](const Entry& e) { return e.first < key; });
    }
    /// Null if there is none.
    [[nodiscard]] const Value* find(const Key& key) const {
        const Node* node = root_.get();
        if (node == nullptr) return nullptr;
        while (node->entries.empty()) node = node->branches[branch_of(*node, key)].second.get();
        const auto found = std::ranges::lower_bound(node->entries, key, {}, &Entry::first);
        return found != node->entries.end() && found->first == key ? &found->second : nullptr;
    }
    [[nodiscard]] bool contains(const Key& key) const { return find(key) != nullptr; }
    [[nodiscard]] const Value& at(const Key& key) const {
        const Value* found = find(key);
        INVARIANT(found != nullptr);
        return *found;
    }
    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] bool empty() const { return size_ == 0; }

    Value& edit(const Key& key) {
        INVARIANT(root_ != nullptr);
        Node* node = &unshare(root_);
        while (node->entries.empty()) node = &unshare(node->branches[branch_of(*node, key)].second);
        const auto found = std::ranges::lower_bound(node->entries, key, {}, &Entry::first);
        INVARIANT(found != node->entries.end() && found->first == key);
        return found->second;
    }

    void put(const Key& key, Value value = {}) {
        if (!root_) root_ = std::make_shared<Node>();
        Branch upper = put_into(unshare(root_), key, value);
        if (!upper.second) return;
        const NodePointer lower = std::exchange(root_, std::make_shared<Node>());
        root_->branches = {{Key(), lower}, std::move(upper)};
    }

    void erase(const Key& key) {
        if (!contains(key)) return;
        --size_;
        if (erase_from(unshare(root_), key)) root_.reset();
    }

    /// Calls `visit(key, old, new)`, in order, for each key whose value differs; null stands for none. It
    /// takes time only for the nodes that the two do not share.
    template <typename Visitor>
    void for_each_change_since(const SharedMap& earlier, Visitor visit) const {
        if (root_ == earlier.root_) return;
        Row old_nodes = earlier.top_row();
        Row new_nodes = top_row();
        for (std::size_t level = std::max(height(old_nodes), height(new_nodes)); level > 1; --level) {
            if (height(old_nodes) == level) old_nodes = row_below(old_nodes);
            if (height(new_nodes) == level) new_nodes = row_below(new_nodes);
            drop_shared(old_nodes, new_nodes);
        }
        const std::vector<const Entry*> olds = entries_of(old_nodes);
        auto old = olds.begin();
        for (const Entry* entry : entries_of(new_nodes)) {
            for (; old != olds.end() && (*old)->first < entry->first; ++old)
                visit((*old)->first, &(*old)->second, kNone);
            const Value* before =
                old != olds.end() && (*old)->first == entry->first ? &(*old++)->second : kNone;
            if (before == nullptr || *before != entry->second) visit(entry->first, before, &entry->second);
        }
        for (; old != olds.end(); ++old) visit((*old)->first, &(*old)->second, kNone);
    }

private:
    /// Nodes of one height, in order.
    using Row = std::vector<const Node*>;

    static constexpr std::size_t kWidth = 32;
    static constexpr const Value* kNone = nullptr;

    static std::size_t branch_of(const Node& node, const Key& key) {
        const auto next =
            std::ranges::upper_bound(node.branches.begin() + 1, node.branches.end(), key, {}, &Branch::first);
        return next - node.branches.begin() - 1;
    }

    template <typename Predicate>
    static Iterator first_unless(const Node* root, const Node* node, const Key& near,
                                 const Predicate& too_low) {
        Iterator found;
        for (std::size_t i = node->entries.empty() ? branch_of(*node, near) : 0; i < node->branches.size();
             ++i) {
            found = first_unless(root, node->branches[i].second.get(), near, too_low);
            if (found.leaf_ != nullptr) return found;
        }
        const auto entry = std::ranges::partition_point(node->entries, too_low);
        if (entry == node->entries.end()) return found;
        found.root_ = root;
        found.leaf_ = node;
        found.position_ = entry - node->entries.begin();
        return found;
    }

    static Node& unshare(NodePointer& node) {
        if (node.use_count() > 1) node = std::make_shared<Node>(*node);
        return *node;
    }

    /// Returns the node that has been split off, if any.
    template <typename Item>
    static Branch insert(Node& node, std::vector<Item> Node::* part, std::size_t position, Item item) {
        std::vector<Item>& items = node.*part;
        if (items.size() < kWidth) {
            items.insert(items.begin() + position, std::move(item));
            return {};
        }
        // Ids only grow, so a split in the middle would leave most nodes half empty for good.
        const std::size_t kept = position == kWidth ? kWidth : kWidth / 2;
        const auto upper = std::make_shared<Node>();
        std::vector<Item>& moved = (*upper).*part;
        std::move(items.begin() + kept, items.end(), std::back_inserter(moved));
        items.erase(items.begin() + kept, items.end());
        if (position < kept) {
            items.insert(items.begin() + position, std::move(item));
        } else {
            moved.insert(moved.begin() + (position - kept), std::move(item));
        }
        return {moved.front().first, upper};
    }

    Branch put_into(Node& node, const Key& key, Value& value) {
        if (!node.branches.empty()) {
            const std::size_t position = branch_of(node, key);
            Branch upper = put_into(unshare(node.branches[position].second), key, value);
            return upper.second ? insert(node, &Node::branches, position + 1, std::move(upper)) : Branch();
        }
        const auto found = std::ranges::lower_bound(node.entries, key, {}, &Entry::first);
        if (found != node.entries.end() && found->first == key) {
            found->second = std::move(value);
            return {};
        }
        ++size_;
        return insert(node, &Node::entries, found - node.entries.begin(), Entry(key, std::move(value)));
    }

    /// Whether that has emptied the node.
    static bool erase_from(Node& node, const Key& key) {
        if (!node.entries.empty()) {
            node.entries.erase(std::ranges::lower_bound(node.entries, key, {}, &Entry::first));
            return node.entries.empty();
        }
        const auto branch = node.branches.begin() + branch_of(node, key);
        if (erase_from(unshare(branch->second), key)) node.branches.erase(branch);
        return node.branches.empty();
    }

    [[nodiscard]] Row top_row() const { return root_ ? Row{root_.get()} : Row(); }

    static std::size_t height(const Row& row) {
        if (row.empty()) return 0;
        std::size_t levels = 1;
        for (const Node* node = row.front(); node->entries.empty();
             node = node->branches.front().second.get())
            ++levels;
        return levels;
    }

    static Row row_below(const Row& row) {
        Row below;
        for (const Node* node : row) {
            for (const Branch& branch : node->branches) below.push_back(branch.second.get());
        }
        return below;
    }

    static void drop_shared(Row& one, Row& other) {
        Row sorted_one = one;
        Row sorted_other = other;
        std::ranges::sort(sorted_one);
        std::ranges::sort(sorted_other);
        std::erase_if(one, [&](const Node* node) { return std::ranges::binary_search(sorted_other, node); });
        std::erase_if(other, [&](const Node* node) { return std::ranges::binary_search(sorted_one, node); });
    }

    static std::vector<const Entry*> entries_of(const Row& leaves) {
        std::vector<const Entry*> entries;
        for (const Node* leaf : leaves) {
            for (const Entry& entry : leaf->entries) entries.push_back(&entry);
        }
        return entries;
    }

    NodePointer root_;
    std::size_t size_ = 0;
};

template <typename Key>
using SharedSet = SharedMap<Key>;

}  // namespace sheepfold
