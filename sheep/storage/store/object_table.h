#pragma once

#include <cstdint>
#include <map>
#include <ranges>
#include <set>

#include "protocol/by_shard.h"
#include "storage/store/transaction.h"

namespace sheepfold::store {

struct ShardState {
    /// The last epoch in which this node activated the shard.
    Epoch activated;
    /// Equal digests mean equal lists of objects and reported versions.
    std::uint64_t digest = 0;
    std::uint64_t objects = 0;
    std::uint64_t lacking = 0;
};

/// The durable state of every object and shard of a store, held in memory.
class ObjectTable {
public:
    using Objects = std::map<ObjectId, ObjectState>;

    void apply(const Transaction& transaction);
    void set(const ObjectId& object, const ObjectState& state);
    void set_activated(ShardId shard, Epoch epoch);

    [[nodiscard]] ObjectState find(const ObjectId& object) const;
    [[nodiscard]] ShardState shard(ShardId shard) const;
    [[nodiscard]] std::ranges::subrange<Objects::const_iterator> objects_of(ShardId shard) const;
    [[nodiscard]] std::ranges::subrange<Objects::const_iterator> objects_of(ShardId shard,
                                                                            LayerId layer) const;
    [[nodiscard]] const Objects& objects() const { return objects_; }
    /// Those with an activation or an object.
    [[nodiscard]] const ByShard<ShardState>& shards() const { return shards_; }
    /// How many objects each layer has here.
    [[nodiscard]] const std::map<LayerId, std::uint64_t>& layers() const { return layers_; }
    /// Those that have got their first object here since the last call.
    std::set<LayerId> take_new_layers() { return std::exchange(new_layers_, {}); }
    [[nodiscard]] std::uint64_t lacking() const { return lacking_; }
    [[nodiscard]] const std::set<ObjectId>& marked() const { return marked_; }
    [[nodiscard]] const std::set<ObjectId>& unsettled() const { return unsettled_; }

private:
    void count(const ObjectId& object, const ObjectState& state, int sign);
    void forget_if_unused(ShardId id);

    Objects objects_;
    std::set<ObjectId> marked_;
    std::set<ObjectId> unsettled_;
    ByShard<ShardState> shards_;
    std::map<LayerId, std::uint64_t> layers_;
    std::set<LayerId> new_layers_;
    std::uint64_t lacking_ = 0;
};

}  // namespace sheepfold::store
