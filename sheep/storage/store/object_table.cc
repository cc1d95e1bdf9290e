#include "storage/store/object_table.h"

namespace sheepfold::store {
namespace {

std::uint64_t digest_of(const ObjectId& object, Version version) {
    return mix(mix(mix(mix(object.layer.value) + object.index) + version.epoch.value) + version.sequence);
}

}  // namespace

void ObjectTable::apply(const Transaction& transaction) {
    for (const Update& update : transaction.updates) set(update.object, update.state);
    for (const Activation& activation : transaction.activations) {
        set_activated(activation.shard, activation.epoch);
    }
}

void ObjectTable::set(const ObjectId& object, const ObjectState& state) {
    const auto entry = objects_.try_emplace(object).first;
    const ObjectState old = std::exchange(entry->second, state);
    if (old.marks) marked_.erase(object);
    if (state.marks) marked_.insert(object);
    if (old.unsettled && !state.unsettled) unsettled_.erase(object);
    if (state.unsettled && !old.unsettled) unsettled_.insert(object);
    if (old.exists() && state.exists() && old.lacking() == state.lacking()) {
        shards_[object.shard].digest +=
            digest_of(object, state.reported()) - digest_of(object, old.reported());
        return;
    }
    if (old.exists()) count(object, old, -1);
    if (state.exists()) {
        count(object, state, +1);
    } else {
        objects_.erase(entry);
        forget_if_unused(object.shard);
    }
}

void ObjectTable::count(const ObjectId& object, const ObjectState& state, int sign) {
    ShardState& shard = shards_[object.shard];
    shard.digest += sign * digest_of(object, state.reported());
    shard.objects += sign;
    if (state.lacking()) {
        shard.lacking += sign;
        lacking_ += sign;
    }
    std::uint64_t& objects = layers_[object.layer];
    if (objects == 0) new_layers_.insert(object.layer);
    objects += sign;
    if (objects > 0) return;
    layers_.erase(object.layer);
    new_layers_.erase(object.layer);
}

void ObjectTable::set_activated(ShardId shard, Epoch epoch) {
    shards_[shard].activated = epoch;
    if (!epoch) forget_if_unused(shard);
}

void ObjectTable::forget_if_unused(ShardId id) {
    if (const ShardState state = shard(id); !state.activated && state.objects == 0) shards_.erase(id);
}

ObjectState ObjectTable::find(const ObjectId& object) const {
    const auto found = objects_.find(object);
    return found == objects_.end() ? ObjectState{} : found->second;
}

ShardState ObjectTable::shard(ShardId shard) const {
    const ShardState* found = shards_.find(shard);
    return found == nullptr ? ShardState{} : *found;
}

std::ranges::subrange<ObjectTable::Objects::const_iterator> ObjectTable::objects_of(ShardId shard) const {
    return {objects_.lower_bound({.shard = shard}),
            objects_.upper_bound({.shard = shard, .layer = LayerId(UINT64_MAX), .index = UINT32_MAX})};
}

std::ranges::subrange<ObjectTable::Objects::const_iterator> ObjectTable::objects_of(ShardId shard,
                                                                                    LayerId layer) const {
    return {objects_.lower_bound({.shard = shard, .layer = layer}),
            objects_.upper_bound({.shard = shard, .layer = layer, .index = UINT32_MAX})};
}

}  // namespace sheepfold::store
