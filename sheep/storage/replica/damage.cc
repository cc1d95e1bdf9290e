#include "storage/replica/damage.h"

#include "coding/generation.h"
#include "storage/replica/mender.h"
#include "storage/replica/peering.h"

namespace sheepfold::replica {
namespace {

constexpr std::size_t kIndexesInAnAnswer = 4096;

struct Suspicion {
    BlockSet bad;
    bool unsettled = false;
    bool in_fragments = false;
};

/// The damaged objects with the lowest indexes, or else one of each layer.
class DamageList {
public:
    explicit DamageList(const pb::DamageRequest& request)
        : layers_(request.layers().begin(), request.layers().end()), first_(request.first_index()) {}

    [[nodiscard]] bool wants(LayerId layer) const {
        return layers_.empty() ? !seen_.contains(layer) : layers_.contains(layer.value);
    }

    /// False if no higher index of that layer is wanted.
    bool add(LayerId layer, std::uint32_t index, const Suspicion& suspicion) {
        if (index < first_) return true;
        seen_.insert(layer);
        Suspicion& known = found_[index][layer];
        known.bad |= suspicion.bad;
        known.unsettled |= suspicion.unsettled;
        known.in_fragments |= suspicion.in_fragments;
        if (layers_.empty()) return false;
        if (found_.size() <= kIndexesInAnAnswer) return true;
        found_.erase(std::prev(found_.end()));
        cut_short_ = true;
        return found_.contains(index);
    }

    [[nodiscard]] pb::Damaged answer() const {
        pb::Damaged damaged;
        for (const auto& [index, layers] : found_) {
            for (const auto& [layer, suspicion] : layers) {
                pb::Damaged::Object& object = *damaged.add_objects();
                object.set_layer(layer.value);
                object.set_index(index);
                object.set_bad(encode_block_set(suspicion.bad));
                object.set_unsettled(suspicion.unsettled);
                object.set_in_fragments(suspicion.in_fragments);
            }
        }
        if (cut_short_) damaged.set_last_index(found_.rbegin()->first);
        return damaged;
    }

private:
    std::set<std::uint64_t> layers_;
    std::uint32_t first_;
    std::set<LayerId> seen_;
    std::map<std::uint32_t, std::map<LayerId, Suspicion>> found_;
    bool cut_short_ = false;
};

/// Remembers the answer for each shard, since it takes a walk through the epoch log.
class Keepers {
public:
    explicit Keepers(const ReplicaEpoch& serving) : serving_(serving) {}

    const NodeSet& of(ShardId shard) {
        const auto [known, fresh] = known_.try_emplace(shard);
        if (fresh)
            known->second = protocol::absent_keepers(serving_.cluster.log(), serving_.catalog(), shard);
        return known->second;
    }

private:
    const ReplicaEpoch& serving_;
    std::map<ShardId, NodeSet> known_;
};

bool is_served(const ReplicaEpoch& serving, const ObjectId& object) {
    return serving.open.contains(object.shard) && !serving.is_deleted(object.layer) &&
           !serving.store->table().find(object).lacking();
}

bool has_bad_blocks(const ReplicaEpoch& serving, const ObjectId& object) {
    return is_served(serving, object) && serving.store->table().find(object).bad().any();
}

/// Where a group has too few holders, or has had none that is left, no fragment may be there to bear a mark.
/// The objects that refer to it are then named by the holders of their maps.
void add_orphaned_maps(ReplicaEpoch& serving, Keepers& keepers, DamageList& list) {
    const catalog::Catalog& catalog = serving.catalog();
    const EpochRecord& record = serving.map.record();
    std::set<PoolId> short_of_zones;
    for (const auto& [id, pool] : catalog.redundancies) {
        if (pool.code && count_zones(record.members, pool.disk_class) < pool.code.data)
            short_of_zones.insert(id);
    }
    const auto is_of_fragments = [&](const auto& gap) {
        return static_cast<bool>(catalog.code_of(gap->pool));
    };
    if (short_of_zones.empty() && std::ranges::none_of(catalog.gaps, is_of_fragments)) return;

    for (const auto& [object, state] : serving.store->table().objects()) {
        const catalog::LayerTree::Node* layer = catalog.layers.nodes().find(object.layer);
        if (layer == nullptr || !layer->scheme.code || object.shard.pool != layer->scheme.pool ||
            !list.wants(object.layer))
            continue;
        const ShardId group =
            coding::Stripe::of(*layer, object.index, 0, record.parameters.buckets).first.shard;
        const auto covers = [&](const auto& gap) {
            return gap->covers(group) && gap->layers.contains(object.layer);
        };
        if ((short_of_zones.contains(group.pool) || std::ranges::any_of(catalog.gaps, covers)) &&
            keepers.of(group).empty())
            list.add(object.layer, object.index, {.in_fragments = true});
    }
}

}  // namespace

void for_each_in_gap(const ReplicaEpoch& serving, ShardId shard, LayerId layer, std::uint32_t first,
                     const std::function<bool(std::uint32_t)>& visit) {
    const catalog::Catalog& catalog = serving.catalog();
    if (catalog.gaps.empty() || !catalog.layers.contains(layer)) return;
    const std::uint16_t buckets = serving.map.record().parameters.buckets;
    const std::uint16_t start = catalog.layers.at(layer).object(first, buckets).shard.bucket;
    for (ObjectId object{
             .shard = shard, .layer = layer, .index = first + (shard.bucket + buckets - start) % buckets};
         catalog.lost_in_gap(object, Version()) > 0; object.index += buckets) {
        if (catalog.lost_in_gap(object, serving.store->table().find(object).reported()) > 0 &&
            !visit(object.index))
            return;
    }
}

Task<wire::Reply> serve_damage_listing(ReplicaEpoch& serving, const pb::DamageRequest& request) {
    DamageList list(request);

    Keepers keepers(serving);
    for (const ObjectId& object : serving.store->table().marked()) {
        if (!list.wants(object.layer) || serving.is_deleted(object.layer)) continue;
        const ObjectState state = serving.store->table().find(object);
        // While an absent node may have a good copy, reads wait rather than fail.
        const bool is_final = keepers.of(object.shard).empty();
        if (serving.catalog().code_of(object.shard.pool)) {
            if (is_final) list.add(object.layer, coding::object_index(object), {.in_fragments = true});
        } else if (!is_served(serving, object)) {
            // Until the shard is peered, or its new holders have the object, only this copy shows the damage.
            if (is_final) list.add(object.layer, object.index, {.unsettled = state.bad().any()});
        } else if (const BlockSet bad = is_final ? state.bad() : BlockSet();
                   bad.any() || state.lost().any()) {
            list.add(object.layer, object.index, {.bad = bad});
        }
    }
    for (const auto& gap : serving.catalog().gaps) {
        for (const std::uint16_t bucket : gap->buckets) {
            const ShardId shard{.pool = gap->pool, .bucket = bucket};
            if (!serving.assignment->has(shard)) continue;
            if (!serving.open.contains(shard) && !keepers.of(shard).empty()) continue;
            for (const auto& entry : gap->layers) {
                if (!list.wants(entry.first)) continue;
                for_each_in_gap(serving, shard, entry.first, request.first_index(),
                                [&](std::uint32_t index) { return list.add(entry.first, index, {}); });
            }
        }
    }
    add_orphaned_maps(serving, keepers, list);
    co_return wire::to_message(list.answer());
}

std::uint64_t count_unsearched(const ReplicaEpoch& serving, ShardId shard) {
    const std::set<ObjectId>& marked = serving.store->table().marked();
    std::uint64_t count = 0;
    for (auto object = marked.lower_bound({.shard = shard}); object != marked.end() && object->shard == shard;
         ++object) {
        if (has_bad_blocks(serving, *object) && !serving.searched.contains(*object)) ++count;
    }
    return count;
}

Task<> search_for_good_blocks(ReplicaEpochPointer serving) {
    while (!serving->ended) {
        std::vector<ObjectId> objects;
        std::ranges::copy_if(serving->store->table().marked(), std::back_inserter(objects),
                             [&](const ObjectId& object) { return has_bad_blocks(*serving, object); });
        for (const ObjectId& object : objects) {
            if (serving->ended || serving->searched.contains(object)) continue;
            const auto inspection = co_await inspect(*serving, object, kWholeObject, Repair::mend);
            if (inspection && inspection->mendable.empty()) serving->searched.insert(object);
        }
        Keepers keepers(*serving);
        NodeSet awaited;
        for (const ObjectId& object : objects) {
            if (!has_bad_blocks(*serving, object)) continue;
            const NodeSet& absent = keepers.of(object.shard);
            awaited.insert(absent.begin(), absent.end());
        }
        serving->set_awaited({.what = Wait::For::good_blocks}, std::move(awaited));
        co_await serving->pause(kPatience);
    }
}

}  // namespace sheepfold::replica
