#pragma once

namespace sheepfold {

/// A place in an IntrusiveList. It leaves the list when destroyed, so a coroutine can be destroyed at any
/// suspension point.
class ListLink {
public:
    ListLink() = default;
    ListLink(const ListLink&) = delete;
    ListLink& operator=(const ListLink&) = delete;
    ~ListLink() { unlink(); }

    void unlink() {
        previous_->next_ = next_;
        next_->previous_ = previous_;
        previous_ = next_ = this;
    }

private:
    template <typename>
    friend class IntrusiveList;

    ListLink* previous_ = this;
    ListLink* next_ = this;
};

/// A queue of items that derive from ListLink. It neither owns nor allocates.
template <typename Item>
class IntrusiveList {
public:
    class Iterator {
    public:
        explicit Iterator(ListLink* link) : link_(link) {}
        Item& operator*() const { return static_cast<Item&>(*link_); }
        void operator++() { link_ = link_->next_; }
        bool operator==(const Iterator&) const = default;

    private:
        ListLink* link_;
    };

    /// Takes the item out of any list that it was in.
    void push_back(Item& item) {
        ListLink& link = item;
        link.unlink();
        link.previous_ = head_.previous_;
        link.next_ = &head_;
        head_.previous_->next_ = &link;
        head_.previous_ = &link;
    }
    [[nodiscard]] bool empty() const { return head_.next_ == &head_; }
    Item& front() { return static_cast<Item&>(*head_.next_); }
    Item& back() { return static_cast<Item&>(*head_.previous_); }
    Iterator begin() { return Iterator(head_.next_); }
    Iterator end() { return Iterator(&head_); }

private:
    ListLink head_;
};

}  // namespace sheepfold
