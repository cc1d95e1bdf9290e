#include "storage/replica/sweeper.h"

namespace sheepfold::replica {
namespace {

/// Each removal dirties all of its object's pages.
constexpr std::size_t kRemovalsAtOnce = 256;

Task<Result<>> sweep_once(Term& term) {
    std::vector<ObjectId> garbage;
    for (const auto& [id, state] : term.store->table().objects()) {
        if (term.is_deleted(id.layer)) garbage.push_back(id);
    }
    co_return co_await remove_objects(term, garbage);
}

}  // namespace

Task<Result<>> remove_objects(Term& term, std::span<const ObjectId> objects) {
    while (!objects.empty()) {
        store::Transaction transaction;
        for (; !objects.empty() && transaction.updates.size() < kRemovalsAtOnce;
             objects = objects.subspan(1)) {
            transaction.updates.push_back(store::Update::removal(objects.front()));
        }
        if (auto done = co_await term.commit(std::move(transaction)); !done) co_return done;
    }
    co_return {};
}

std::uint64_t count_garbage(const Term& term) {
    std::uint64_t count = 0;
    for (const auto& [layer, objects] : term.store->table().layers()) {
        if (term.is_deleted(layer)) count += objects;
    }
    return count;
}

Task<> sweep(TermPointer term) {
    while (!term->ended) {
        const auto catalog = term->cluster.view().catalog;
        // Writes to a layer are refused once it is deleted, and those that came before end here.
        if (const auto synced = co_await term->store->sync(); !synced) co_return;
        if (count_garbage(*term) > 0) {
            if (const auto swept = co_await sweep_once(*term); !swept) co_return;
            continue;
        }
        // A copy or an activation that was under way may yet leave an object behind.
        const Instant deadline = now() + kPatience;
        do {
            co_await term->changed.wait_until(deadline);
        } while (!term->ended && now() < deadline && catalog == term->cluster.view().catalog);
    }
}

}  // namespace sheepfold::replica
