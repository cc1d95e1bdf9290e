#include "storage/replica/layer_listing.h"

#include "storage/replica/damage.h"

namespace sheepfold::replica {
namespace {

/// Only a gap in a huge VDI makes so many.
constexpr int kMaxListedObjects = 1 << 24;
constexpr std::uint32_t kMaxWindowObjects = 1U << 16U;
constexpr std::size_t kObjectsBetweenBreaths = 64;

std::unexpected<Error> not_peered() {
    return fail(Code::retry, "a shard has not been peered yet");
}

/// It costs what it covers, whatever the layers hold elsewhere.
Result<> list_window(const ReplicaEpoch& serving, const pb::LayerRequest& request,
                     const std::set<LayerId>& layers, pb::Indexes& found) {
    if (request.count() > kMaxWindowObjects) return fail(Code::corrupt, "malformed request for objects");
    const catalog::Catalog& catalog = serving.catalog();
    const store::ObjectTable& table = serving.store->table();
    const bool all_are_open = serving.open.size() == serving.assignment->shards.size();
    for (const LayerId id : layers) {
        if (!catalog.layers.contains(id)) return fail(Code::retry, "the layers have changed meanwhile");
        if (all_are_open && !table.layers().contains(id) && catalog.gaps.empty()) continue;
        const catalog::Layer& layer = catalog.layers.at(id);
        for (std::uint32_t i = 0; i < request.count(); ++i) {
            const ObjectId object =
                layer.object(request.first_index() + i, serving.map.record().parameters.buckets);
            if (!serving.assignment->has(object.shard)) continue;
            if (!serving.open.contains(object.shard)) return not_peered();
            if (table.find(object).exists() || catalog.lost_in_gap(object, Version()) > 0)
                found.add_indexes(object.index);
        }
    }
    return {};
}

/// Those that may be empty go into `doubtful` instead.
Result<> list_all(const ReplicaEpoch& serving, const pb::LayerRequest& request,
                  const std::set<LayerId>& layers, pb::Indexes& found, std::vector<ObjectId>& doubtful) {
    for (const ShardId shard : serving.assignment->shards | std::views::keys) {
        if (shard.pool != pool_numbered(request.pool())) continue;
        if (!serving.open.contains(shard)) return not_peered();
        for (const LayerId layer : layers) {
            for (const auto& [object, state] : serving.store->table().objects_of(shard, layer)) {
                if (request.skip_empty() && !state.lacking() && !state.marks && !state.unsettled) {
                    doubtful.push_back(object);
                } else {
                    found.add_indexes(object.index);
                }
            }
            for_each_in_gap(serving, shard, layer, 0, [&found](std::uint32_t index) {
                found.add_indexes(index);
                return found.indexes_size() <= kMaxListedObjects;
            });
        }
        if (found.indexes_size() > kMaxListedObjects)
            return fail(Code::corrupt, "more than {} of its objects are lost, too many to go through",
                        kMaxListedObjects);
    }
    return {};
}

}  // namespace

Task<wire::Reply> serve_layer_listing(ReplicaEpoch& serving, const pb::LayerRequest& request) {
    if (!serving.assignment->pools.contains(pool_numbered(request.pool())))
        co_return fail(Code::retry, "this node knows no such shards yet");
    std::set<LayerId> layers;
    for (const std::uint64_t layer : request.layers()) layers.emplace(layer);
    pb::Indexes found;
    std::vector<ObjectId> doubtful;
    const Result<> listed = request.count() > 0 ? list_window(serving, request, layers, found)
                                                : list_all(serving, request, layers, found, doubtful);
    if (!listed) co_return pass_on(listed);
    for (std::size_t i = 0; i < doubtful.size(); ++i) {
        const auto empty = co_await serving.store->is_empty(doubtful[i]);
        if (!empty) co_return pass_on(empty);
        if (!*empty) found.add_indexes(doubtful[i].index);
        if ((i + 1) % kObjectsBetweenBreaths == 0) co_await breathe();
    }
    if (auto current = serving.check_current(); !current) co_return pass_on(current);
    co_return wire::to_message(found);
}

}  // namespace sheepfold::replica
