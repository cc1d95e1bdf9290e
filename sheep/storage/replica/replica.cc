#include "storage/replica/replica.h"

#include "storage/replica/damage.h"
#include "storage/replica/data_service.h"
#include "storage/replica/holder.h"
#include "storage/replica/leader.h"
#include "storage/replica/mender.h"
#include "storage/replica/sweeper.h"

namespace sheepfold::replica {
namespace {

using wire::Method;

template <typename Proto>
Epoch epoch_of(const Proto& request) {
    return Epoch(request.epoch());
}

Epoch epoch_of(const pb::Activate& request) {
    return epoch_of(request.shards());
}

}  // namespace

Replica::Replica(membership::Cluster& cluster, Network& network, StoreSource store_source)
    : cluster_(cluster), network_(network), store_source_(std::move(store_source)) {
    cluster.subscribe([this] { on_view(); });
}

void Replica::on_view() {
    const membership::View& view = cluster_.view();
    if (term_ && (!view.serving || view.serving->number != term_->epoch())) {
        std::exchange(term_, nullptr)->end();
        recovery_.reset();
        term_changed_.notify_all();
    }
    if (!view.serving || (term_ && catalog_ == view.catalog)) return;
    catalog_ = view.catalog;
    if (!term_) {
        term_ = std::make_shared<Term>(cluster_, network_, *this, counters_);
        recovery_ = std::make_shared<Recovery>(term_, excusal_);
        spawn(run_term(term_));
    }
    for (const Redundancy& redundancy : term_->map.learn(*view.catalog))
        spawn(lead_shards(term_, redundancy));
    term_->changed.notify_all();
}

Task<> Replica::run_term(TermPointer term) {
    co_await yield();
    store::Store* store = co_await store_source_(term->map.record().charter);
    if (store != nullptr) {
        // Writes of the last epoch may still be on their way to the disk, and peering must see them.
        if (const auto synced = co_await store->sync(); !synced) co_return;
    }
    if (term->ended) co_return;
    store_ = term->store = store;
    term->ready = true;
    term->changed.notify_all();
    term_changed_.notify_all();
    if (store != nullptr) {
        spawn(sweep(term));
        spawn(Recovery::run(recovery_));
        spawn(scrub(term, scrub_cursor_));
        if (term->level() >= kLevel2) spawn(search_for_good_blocks(term));
    }
    co_await term->peers.watch_for_stalls();
}

Task<Result<TermPointer>> Replica::term_for(Epoch epoch) {
    const Instant deadline = now() + kPatience;
    while (!serves(epoch)) {
        if (epoch < cluster_.log().epoch() || now() >= deadline) {
            co_return fail(Code::retry, "this node does not serve epoch {}", epoch.value);
        }
        co_await term_changed_.wait_until(deadline);
    }
    co_return term_;
}

Task<wire::Reply> Replica::handle(Method method, wire::Message request) {
    switch (method) {
        case Method::write: return handle_write(std::move(request));
        case Method::prepare: return handle_prepare(std::move(request));
        case Method::read:
        case Method::block_map:
        case Method::mend: return handle_query(method, std::move(request));
        case Method::survey: return handle_peering(serve_survey, std::move(request));
        case Method::list_objects: return handle_peering(serve_listing, std::move(request));
        case Method::activate: return handle_peering(serve_activation, std::move(request));
        case Method::open_shards: return handle_peering(serve_opening, std::move(request));
        case Method::purge: return handle_peering(serve_purge, std::move(request));
        case Method::list_layers: return handle_peering(serve_layer_listing, std::move(request));
        case Method::list_damage: return handle_peering(serve_damage_listing, std::move(request));
        case Method::manifest: return handle_peering(serve_manifest, std::move(request));
        case Method::pull: return handle_peering(serve_pull, std::move(request));
        default: return net::refuse_unknown(method);
    }
}

std::uint64_t Replica::reply_bytes(Method method, const wire::Message& request) const {
    if (method == Method::pull) return kObjectBytes;
    if (method != Method::read) return 0;
    const auto query = protocol::decode_query(request);
    return query ? query->range.count * kBlockBytes : 0;
}

/// It follows a Prepare in the same epoch, so it never waits for the epoch and cannot be overtaken.
Task<wire::Reply> Replica::handle_write(wire::Message request) {
    auto order = protocol::decode_write(std::move(request));
    if (!order) co_return pass_on(order);
    if (!serves(order->epoch))
        co_return fail(Code::retry, "this node does not serve epoch {}", order->epoch.value);
    const TermPointer term = term_;
    co_return co_await serve_write(*term, std::move(order->write));
}

Task<wire::Reply> Replica::handle_prepare(wire::Message request) {
    const auto prepare = protocol::decode_prepare(request);
    if (!prepare) co_return pass_on(prepare);
    const auto term = co_await term_for(prepare->epoch);
    if (!term) co_return pass_on(term);
    const std::shared_ptr<Recovery> recovery = recovery_;
    co_return co_await serve_prepare(**term, *recovery, *prepare);
}

Task<wire::Reply> Replica::handle_query(Method method, wire::Message request) {
    auto query = protocol::decode_query(request);
    if (!query) co_return pass_on(query);
    const auto term = co_await term_for(query->epoch);
    if (!term) co_return pass_on(term);
    if (method == Method::mend) co_return co_await serve_mend(**term, std::move(*query));
    const std::shared_ptr<Recovery> recovery = recovery_;
    co_return co_await serve_query(**term, *recovery, std::move(*query), method == Method::read);
}

template <typename Proto>
Task<wire::Reply> Replica::handle_peering(Task<wire::Reply> (*serve)(Term&, const Proto&),
                                          wire::Message request) {
    const auto parsed = wire::parse<Proto>(request.head);
    if (!parsed) co_return pass_on(parsed);
    const auto term = co_await term_for(epoch_of(*parsed));
    if (!term) co_return pass_on(term);
    co_return co_await serve(**term, *parsed);
}

Backlog Replica::backlog() {
    if (!term_ || term_->store == nullptr) return {};
    Term& term = *term_;
    Backlog backlog{.to_free = count_garbage(term),
                    .out_of_space = recovery_->is_out_of_space() || !cluster_.self().excused.empty()};
    for (const auto& [copies, redundancy] : term.catalog().redundancies) {
        for (std::uint16_t bucket = 0; bucket < term.map.record().charter.buckets; ++bucket) {
            const ShardId shard{.copies = copies, .bucket = bucket};
            const Holders* holders = term.map.holders(shard);
            const store::ShardState state = term.store->table().shard(shard);
            if (holders == nullptr) {
                ++backlog.unpeered_shards;
            } else if (holders->contains(term.self())) {
                backlog.unpeered_shards += term.open.contains(shard) ? 0 : 1;
                backlog.lacking_objects += state.lacking;
            } else if (holders->is_full_set() && (state.activated || state.objects > 0)) {
                backlog.to_free += std::max<std::uint64_t>(state.objects, 1);
            }
        }
    }
    return backlog;
}

}  // namespace sheepfold::replica
