#include "storage/replica/holder.h"

#include "proto/convert.h"
#include "protocol/peering_messages.h"
#include "storage/replica/damage.h"
#include "storage/replica/peering.h"
#include "storage/replica/sweeper.h"
#include "storage/replica/transfer.h"

namespace sheepfold::replica {
namespace {

/// A shard's changes are never split, so a transaction may be larger by one shard's.
constexpr std::size_t kTransactionBytes = 128 * kKiB;
/// Only a gap in a huge VDI makes so many.
constexpr int kMaxListedObjects = 1 << 24;

ShardId shard_at(const pb::Shards& shards, std::uint32_t bucket) {
    return {.copies = static_cast<std::uint8_t>(shards.copies()),
            .bucket = static_cast<std::uint16_t>(bucket)};
}

/// Waits for a new class of shards to be dealt.
Task<Result<>> check_role(Term& term, const pb::Shards& shards, bool holder) {
    const Instant deadline = now() + kPatience;
    while (!term.assignment->classes.contains(shard_at(shards, 0).copies)) {
        if (term.ended || now() >= deadline)
            co_return fail(Code::retry, "this node knows no such shards yet");
        co_await term.changed.wait_until(deadline);
    }
    const auto fits = [&](std::uint32_t bucket) {
        return term.assignment->has(shard_at(shards, bucket)) == holder;
    };
    if (!std::ranges::all_of(shards.buckets(), fits)) {
        co_return fail(Code::failed, "the nodes disagree on who holds a shard");
    }
    co_return {};
}

Task<Result<store::Update>> carry_out(Term& term, Correction correction) {
    if (!correction.winner) co_return store::Update::removal(correction.object);
    if (correction.fetch_now) {
        auto staged = co_await stage_copy(term, correction.object, correction.winner, Reserve::may_use);
        // Without space, or without a good copy of the winner, wanting it is the best that can be done.
        constexpr std::array kObstacles{Code::full, Code::missing, Code::exists};
        if (staged || std::ranges::count(kObstacles, staged.error().code) == 0) co_return staged;
    }
    ObjectState state = term.store->table().find(correction.object);
    state.wanted = state.version == correction.winner ? Version() : correction.winner;
    co_return store::Update{.object = correction.object, .state = std::move(state)};
}

/// A shard's corrections take effect together with its activation.
Task<Result<>> activate(Term& term, const std::vector<ShardId>& shards, const pb::Activate& request) {
    std::map<ShardId, const pb::Listing*> truths;
    for (const pb::Listing& listing : request.listings())
        truths[shard_at(request.shards(), listing.bucket())] = &listing;

    store::Transaction transaction;
    for (const ShardId shard : shards) {
        transaction.activations.push_back({.shard = shard, .epoch = term.epoch()});
        const auto truth = truths.find(shard);
        if (truth == truths.end()) continue;
        for (const Correction& correction : find_corrections(term.store->table(), shard, *truth->second)) {
            if (term.is_deleted(correction.object.layer)) continue;
            auto update = co_await carry_out(term, correction);
            if (!update) {
                term.discard(transaction);
                co_return pass_on(update);
            }
            transaction.updates.push_back(std::move(*update));
        }
        if (transaction.encoded_bytes() < kTransactionBytes) continue;
        if (auto done = co_await term.commit(std::exchange(transaction, {})); !done) co_return done;
    }
    if (transaction.activations.empty()) co_return {};
    co_return co_await term.commit(std::move(transaction));
}

}  // namespace

Task<wire::Reply> serve_survey(Term& term, const pb::Shards& request) {
    pb::Survey survey;
    for (const std::uint32_t bucket : request.buckets()) {
        const store::ShardState state = term.store->table().shard(shard_at(request, bucket));
        if (!state.activated && state.objects == 0) continue;
        pb::Survey::Shard& shard = *survey.add_shards();
        shard.set_bucket(bucket);
        shard.set_activated(state.activated.value);
        shard.set_digest(state.digest);
        shard.set_objects(state.objects);
        shard.set_lacking(state.lacking + count_unsearched(term, shard_at(request, bucket)));
    }
    co_return protocol::encode(std::move(survey), request);
}

Task<wire::Reply> serve_listing(Term& term, const pb::Shards& request) {
    pb::Listings listings;
    for (const std::uint32_t bucket : request.buckets()) {
        pb::Listing& listing = *listings.add_shards();
        listing.set_bucket(bucket);
        for (const auto& [id, state] : term.store->table().objects_of(shard_at(request, bucket))) {
            if (term.is_deleted(id.layer)) continue;
            pb::Listing::Object& object = *listing.add_objects();
            object.set_layer(id.layer.value);
            object.set_index(id.index);
            *object.mutable_version() = to_proto(state.reported());
        }
    }
    co_return wire::to_message(listings);
}

Task<wire::Reply> serve_activation(Term& term, const pb::Activate& request) {
    if (auto role = co_await check_role(term, request.shards(), true); !role) co_return pass_on(role);
    std::vector<ShardId> shards;
    for (const std::uint32_t bucket : request.shards().buckets()) {
        const ShardId shard = shard_at(request.shards(), bucket);
        if (term.activating.contains(shard))
            co_return fail(Code::retry, "an earlier activation is still under way");
        if (term.store->table().shard(shard).activated != term.epoch()) shards.push_back(shard);
    }
    for (const ShardId shard : shards) term.activating[shard] = true;
    const auto done = co_await activate(term, shards, request);
    for (const ShardId shard : shards) term.activating.erase(shard);
    if (!done) co_return pass_on(done);
    co_return wire::Message();
}

Task<wire::Reply> serve_opening(Term& term, const pb::Shards& request) {
    if (auto role = co_await check_role(term, request, true); !role) co_return pass_on(role);
    if (request.whole_copies_size() != request.buckets_size())
        co_return fail(Code::corrupt, "malformed opening");
    for (const Instant deadline = now() + kPatience;
         term.catalog().position.sequence < request.catalog_sequence();
         co_await term.changed.wait_until(deadline)) {
        if (term.ended || now() >= deadline)
            co_return fail(Code::retry, "this node knows of no such gap yet");
    }
    term.changed.notify_all();
    for (int i = 0; i < request.buckets_size(); ++i) {
        const ShardId shard = shard_at(request, request.buckets(i));
        if (term.store->table().shard(shard).activated != term.epoch()) {
            co_return fail(Code::failed, "a shard was opened before it was activated");
        }
        if (!term.open.contains(shard)) term.open[shard] = request.whole_copies(i);
    }
    co_return wire::Message();
}

Task<wire::Reply> serve_layer_listing(Term& term, const pb::LayerRequest& request) {
    const std::set<std::uint64_t> layers(request.layers().begin(), request.layers().end());
    pb::Indexes found;
    if (!term.assignment->classes.contains(static_cast<std::uint8_t>(request.copies())))
        co_return fail(Code::retry, "this node knows no such shards yet");
    for (const ShardId shard : term.assignment->shards | std::views::keys) {
        if (shard.copies != request.copies()) continue;
        if (!term.open.contains(shard)) co_return fail(Code::retry, "a shard has not been peered yet");
        for (const std::uint64_t layer : layers) {
            for (const auto& entry : term.store->table().objects_of(shard, LayerId(layer)))
                found.add_indexes(entry.first.index);
            for_each_in_gap(term, shard, LayerId(layer), 0, [&found](std::uint32_t index) {
                found.add_indexes(index);
                return found.indexes_size() <= kMaxListedObjects;
            });
        }
        if (found.indexes_size() > kMaxListedObjects)
            co_return fail(Code::corrupt, "more than {} of its objects are lost, too many to go through",
                           kMaxListedObjects);
    }
    co_return wire::to_message(found);
}

Task<wire::Reply> serve_purge(Term& term, const pb::Shards& request) {
    if (auto role = co_await check_role(term, request, false); !role) co_return pass_on(role);
    // First, so that a half-deleted shard never passes for a source.
    store::Transaction forget;
    std::vector<ObjectId> objects;
    for (const std::uint32_t bucket : request.buckets()) {
        const ShardId shard = shard_at(request, bucket);
        if (!term.store->table().shards().contains(shard)) continue;
        forget.activations.push_back({.shard = shard});
        for (const auto& [id, state] : term.store->table().objects_of(shard)) objects.push_back(id);
    }
    if (forget.empty()) co_return wire::Message();
    if (auto done = co_await term.commit(std::move(forget)); !done) co_return pass_on(done);
    if (auto done = co_await remove_objects(term, objects); !done) co_return pass_on(done);
    term.changed.notify_all();
    co_return wire::Message();
}

}  // namespace sheepfold::replica
