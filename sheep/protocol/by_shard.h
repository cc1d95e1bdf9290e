#pragma once

#include <map>
#include <optional>
#include <ranges>
#include <vector>

#include "sheepfold/base/ids.h"

namespace sheepfold {

/// A map from shards, with a slot for each bucket. Every epoch touches all of a node's shards several times,
/// which in a tree would take most of the pause that guests see. Adding a shard ends all iterations.
template <typename T>
class ByShard {
public:
    [[nodiscard]] const T* find(ShardId shard) const {
        const auto found = pools_.find(shard.pool);
        if (found == pools_.end() || shard.bucket >= found->second.size()) return nullptr;
        const Slot& slot = found->second[shard.bucket];
        return slot ? &slot->second : nullptr;
    }
    [[nodiscard]] bool contains(ShardId shard) const { return find(shard) != nullptr; }
    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] bool empty() const { return size_ == 0; }

    T& operator[](ShardId shard) {
        std::vector<Slot>& slots = pools_[shard.pool];
        if (shard.bucket >= slots.size()) slots.resize(shard.bucket + 1U);
        Slot& slot = slots[shard.bucket];
        size_ += slot ? 0 : 1;
        return (slot ? *slot : slot.emplace(shard, T())).second;
    }

    void erase(ShardId shard) {
        if (!contains(shard)) return;
        pools_[shard.pool][shard.bucket].reset();
        --size_;
    }

    /// Pairs of a shard and its value, ascending.
    class Iterator;
    [[nodiscard]] Iterator begin() const { return Iterator(pools_); }
    [[nodiscard]] static std::default_sentinel_t end() { return {}; }

private:
    using Slot = std::optional<std::pair<ShardId, T>>;
    using Pools = std::map<PoolId, std::vector<Slot>>;

    Pools pools_;
    std::size_t size_ = 0;
};

template <typename T>
class ByShard<T>::Iterator {
public:
    using value_type = std::pair<ShardId, T>;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(const Pools& pools) : pool_(pools.begin()), last_(pools.end()) { skip_empty_slots(); }

    const value_type& operator*() const { return *pool_->second[bucket_]; }
    Iterator& operator++() {
        ++bucket_;
        skip_empty_slots();
        return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return pool_ == last_; }

private:
    void skip_empty_slots() {
        for (; pool_ != last_; ++pool_, bucket_ = 0) {
            for (; bucket_ < pool_->second.size(); ++bucket_) {
                if (pool_->second[bucket_]) return;
            }
        }
    }

    Pools::const_iterator pool_;
    Pools::const_iterator last_;
    std::size_t bucket_ = 0;
};

}  // namespace sheepfold
