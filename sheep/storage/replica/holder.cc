#include "storage/replica/holder.h"

#include "proto/convert.h"
#include "protocol/peering_messages.h"
#include "storage/replica/damage.h"
#include "storage/replica/fragments.h"
#include "storage/replica/peering.h"
#include "storage/replica/sweeper.h"
#include "storage/replica/transfer.h"

namespace sheepfold::replica {
namespace {

/// A shard's changes are never split, so a transaction may be larger by one shard's.
constexpr std::size_t kTransactionBytes = 128 * kKiB;

ShardId shard_at(const pb::Shards& shards, std::uint32_t bucket) {
    return {.pool = pool_numbered(shards.pool()), .bucket = static_cast<std::uint16_t>(bucket)};
}

/// Waits for a new pool to be assigned.
Task<Result<>> check_role(ReplicaEpoch& serving, const pb::Shards& shards, bool holder) {
    const Instant deadline = now() + kPatience;
    while (!serving.assignment->pools.contains(shard_at(shards, 0).pool)) {
        if (serving.ended || now() >= deadline)
            co_return fail(Code::retry, "this node knows no such shards yet");
        co_await serving.changed.wait_until(deadline);
    }
    const auto fits = [&](std::uint32_t bucket) {
        return serving.assignment->has(shard_at(shards, bucket)) == holder;
    };
    if (!std::ranges::all_of(shards.buckets(), fits)) {
        co_return fail(Code::failed, "the nodes disagree on who holds a shard");
    }
    co_return {};
}

Task<Result<store::Update>> carry_out(ReplicaEpoch& serving, Correction correction) {
    if (!correction.winner) co_return store::Update::removal(correction.object);
    if (serving.catalog().code_of(correction.object.shard.pool) && coding::is_vacancy(correction.winner))
        co_return vacancy(correction.object, correction.winner);
    if (correction.fetch_now) {
        auto staged = co_await stage_copy(serving, correction.object, correction.winner, Reserve::may_use);
        // Without space, or without a good copy of the winner, wanting it is the best that can be done.
        constexpr std::array kObstacles{Code::full, Code::missing, Code::exists};
        if (staged || std::ranges::count(kObstacles, staged.error().code) == 0) co_return staged;
    }
    ObjectState state = serving.store->table().find(correction.object);
    state.wanted = state.version == correction.winner ? Version() : correction.winner;
    co_return store::Update{.object = correction.object, .state = std::move(state)};
}

/// A shard's corrections take effect together with its activation.
Task<Result<>> activate(ReplicaEpoch& serving, const std::vector<ShardId>& shards,
                        const pb::Activate& request) {
    std::map<ShardId, const pb::Listing*> truths;
    for (const pb::Listing& listing : request.listings())
        truths[shard_at(request.shards(), listing.bucket())] = &listing;

    store::Transaction transaction;
    for (const ShardId shard : shards) {
        transaction.activations.push_back({.shard = shard, .epoch = serving.epoch()});
        const auto truth = truths.find(shard);
        if (truth == truths.end()) continue;
        for (const Correction& correction : find_corrections(serving.store->table(), shard, *truth->second)) {
            if (serving.is_deleted(correction.object.layer)) continue;
            auto update = co_await carry_out(serving, correction);
            if (!update) {
                serving.discard(transaction);
                co_return pass_on(update);
            }
            transaction.updates.push_back(std::move(*update));
        }
        if (transaction.encoded_bytes() < kTransactionBytes) continue;
        if (auto done = co_await serving.commit(std::exchange(transaction, {})); !done) co_return done;
    }
    if (transaction.activations.empty()) co_return {};
    co_return co_await serving.commit(std::move(transaction));
}

}  // namespace

Task<wire::Reply> serve_survey(ReplicaEpoch& serving, const pb::Shards& request) {
    pb::Survey survey;
    for (const std::uint32_t bucket : request.buckets()) {
        const store::ShardState state = serving.store->table().shard(shard_at(request, bucket));
        if (!state.activated && state.objects == 0) continue;
        pb::Survey::Shard& shard = *survey.add_shards();
        shard.set_bucket(bucket);
        shard.set_activated(state.activated.value);
        shard.set_digest(state.digest);
        shard.set_objects(state.objects);
        shard.set_lacking(state.lacking + count_unsearched(serving, shard_at(request, bucket)));
    }
    co_return protocol::encode(std::move(survey), request);
}

Task<wire::Reply> serve_listing(ReplicaEpoch& serving, const pb::Shards& request) {
    pb::Listings listings;
    for (const std::uint32_t bucket : request.buckets()) {
        pb::Listing& listing = *listings.add_shards();
        listing.set_bucket(bucket);
        for (const auto& [id, state] : serving.store->table().objects_of(shard_at(request, bucket))) {
            if (serving.is_deleted(id.layer)) continue;
            pb::Listing::Object& object = *listing.add_objects();
            object.set_layer(id.layer.value);
            object.set_index(id.index);
            *object.mutable_version() = to_proto(state.reported());
        }
    }
    co_return wire::to_message(listings);
}

Task<wire::Reply> serve_activation(ReplicaEpoch& serving, const pb::Activate& request) {
    if (auto role = co_await check_role(serving, request.shards(), true); !role) co_return pass_on(role);
    std::vector<ShardId> shards;
    for (const std::uint32_t bucket : request.shards().buckets()) {
        const ShardId shard = shard_at(request.shards(), bucket);
        if (serving.activating.contains(shard))
            co_return fail(Code::retry, "an earlier activation is still under way");
        if (serving.store->table().shard(shard).activated != serving.epoch()) shards.push_back(shard);
    }
    for (const ShardId shard : shards) serving.activating[shard] = true;
    const auto done = co_await activate(serving, shards, request);
    for (const ShardId shard : shards) serving.activating.erase(shard);
    if (!done) co_return pass_on(done);
    co_return wire::Message();
}

Task<wire::Reply> serve_opening(ReplicaEpoch& serving, const pb::Shards& request) {
    if (auto role = co_await check_role(serving, request, true); !role) co_return pass_on(role);
    if (request.whole_copies_size() != request.buckets_size())
        co_return fail(Code::corrupt, "malformed opening");
    for (const Instant deadline = now() + kPatience;
         serving.catalog().position.sequence < request.catalog_sequence();
         co_await serving.changed.wait_until(deadline)) {
        if (serving.ended || now() >= deadline)
            co_return fail(Code::retry, "this node knows of no such gap yet");
    }
    serving.changed.notify_all();
    for (int i = 0; i < request.buckets_size(); ++i) {
        const ShardId shard = shard_at(request, request.buckets(i));
        if (serving.store->table().shard(shard).activated != serving.epoch()) {
            co_return fail(Code::failed, "a shard was opened before it was activated");
        }
        if (!serving.open.contains(shard)) serving.open[shard] = request.whole_copies(i);
    }
    co_return wire::Message();
}

Task<wire::Reply> serve_purge(ReplicaEpoch& serving, const pb::Shards& request) {
    if (auto role = co_await check_role(serving, request, false); !role) co_return pass_on(role);
    // First, so that a half-deleted shard never passes for a source.
    store::Transaction forget;
    std::vector<ObjectId> objects;
    for (const std::uint32_t bucket : request.buckets()) {
        const ShardId shard = shard_at(request, bucket);
        if (!serving.store->table().shards().contains(shard)) continue;
        forget.activations.push_back({.shard = shard});
        for (const auto& [id, state] : serving.store->table().objects_of(shard)) objects.push_back(id);
    }
    if (forget.empty()) co_return wire::Message();
    if (auto done = co_await serving.commit(std::move(forget)); !done) co_return pass_on(done);
    if (auto done = co_await remove_objects(serving, objects); !done) co_return pass_on(done);
    serving.changed.notify_all();
    co_return wire::Message();
}

}  // namespace sheepfold::replica
