#include "storage/replica/sweeper.h"

namespace sheepfold::replica {
namespace {

/// Each removal dirties all of its object's pages.
constexpr std::size_t kRemovalsAtOnce = 256;

/// Each takes a search in every shard.
constexpr std::size_t kLayersAtOnce = 16;

Task<Result<>> sweep_some(ReplicaEpoch& serving, const std::set<LayerId>& layers) {
    const store::ObjectTable& table = serving.store->table();
    std::vector<ObjectId> garbage;
    for (const LayerId layer : layers) {
        for (const auto& [shard, state] : table.shards()) {
            if (state.objects == 0) continue;
            for (const auto& entry : table.objects_of(shard, layer)) garbage.push_back(entry.first);
        }
    }
    co_return co_await remove_objects(serving, garbage);
}

}  // namespace

Task<Result<>> remove_objects(ReplicaEpoch& serving, std::span<const ObjectId> objects) {
    while (!objects.empty()) {
        store::Transaction transaction;
        for (; !objects.empty() && transaction.updates.size() < kRemovalsAtOnce;
             objects = objects.subspan(1)) {
            transaction.updates.push_back(store::Update::removal(objects.front()));
        }
        if (auto done = co_await serving.commit(std::move(transaction)); !done) co_return done;
    }
    co_return {};
}

void Sweeper::look(ReplicaEpoch& serving) {
    const catalog::Catalog& catalog = serving.catalog();
    const auto& present = serving.store->table().layers();
    unknown_.merge(serving.store->take_new_layers());
    std::erase_if(unknown_, [&](LayerId layer) {
        if (catalog.is_deleted(layer)) garbage_.insert(layer);
        return layer.value < catalog.next_id;
    });
    if (seen_.empty()) seen_ = catalog.layers.nodes();
    catalog.layers.nodes().for_each_change_since(
        seen_, [&](LayerId layer, const auto* /*before*/, const auto* after) {
            if (after == nullptr && present.contains(layer)) garbage_.insert(layer);
        });
    seen_ = catalog.layers.nodes();
    std::erase_if(garbage_,
                  [&](LayerId layer) { return !present.contains(layer) || !catalog.is_deleted(layer); });
}

std::uint64_t Sweeper::count_garbage(ReplicaEpoch& serving) {
    look(serving);
    std::uint64_t count = 0;
    for (const LayerId layer : garbage_) count += serving.store->table().layers().at(layer);
    return count;
}

Task<> Sweeper::run(ReplicaEpochPointer serving) {
    while (!serving->ended) {
        const auto catalog = serving->cluster.view().catalog;
        if (count_garbage(*serving) > 0) {
            // Writes to a layer are refused once it is deleted, and those that came before end here.
            const std::set<LayerId> layers(
                garbage_.begin(), std::next(garbage_.begin(), std::min(garbage_.size(), kLayersAtOnce)));
            if (const auto synced = co_await serving->store->sync(); !synced) co_return;
            if (const auto swept = co_await sweep_some(*serving, layers); !swept) co_return;
            co_await breathe();
            continue;
        }
        // A write, a copy or an activation that was under way may yet leave an object behind.
        const Instant deadline = now() + kPatience;
        do {
            co_await serving->changed.wait_until(deadline);
        } while (!serving->ended && now() < deadline && catalog == serving->cluster.view().catalog);
    }
}

}  // namespace sheepfold::replica
