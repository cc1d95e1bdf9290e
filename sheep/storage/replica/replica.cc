#include "storage/replica/replica.h"

#include "net/handler.h"
#include "protocol/peering_messages.h"
#include "storage/replica/damage.h"
#include "storage/replica/data_service.h"
#include "storage/replica/fragments.h"
#include "storage/replica/holder.h"
#include "storage/replica/layer_listing.h"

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

Replica::Replica(membership::Cluster& cluster, net::Peers& peers, store::Store& store, std::uint16_t disk,
                 Counters& counters)
    : cluster_(cluster),
      peers_(peers),
      store_(store),
      disk_(disk),
      counters_(counters),
      reporter_(cluster, disk) {}

void Replica::end_epoch() {
    if (!serving_) return;
    std::exchange(serving_, nullptr)->end();
    recovery_.reset();
    catalog_.reset();
    epoch_changed_.notify_all();
}

void Replica::suspend() {
    end_epoch();
    reporter_.set({});
}

void Replica::on_view() {
    const membership::View& view = cluster_.view();
    if (!view.serving || !serves(view.serving->number)) return end_epoch();
    if (std::exchange(catalog_, view.catalog) == view.catalog) return;
    serving_->map.learn(*view.catalog);
    serving_->changed.notify_all();
}

void Replica::assign(std::shared_ptr<const Assignment> assignment) {
    const membership::View& view = cluster_.view();
    if (!view.serving || view.serving->number != assignment->epoch) return;
    if (serving_) {
        serving_->assignment = std::move(assignment);
        return serving_->changed.notify_all();
    }
    serving_ = std::make_shared<ReplicaEpoch>(cluster_, peers_, reporter_, counters_);
    serving_->store = &store_;
    serving_->ripening = &ripening_;
    serving_->disk = disk_;
    serving_->assignment = std::move(assignment);
    serving_->token = epochs_;
    on_view();
    epoch_changed_.notify_all();
    recovery_ = std::make_shared<Recovery>(serving_, excusal_);
    spawn(sweeper_.run(serving_));
    spawn(Recovery::run(recovery_));
    spawn(scrubber_.run(serving_));
    if (serving_->level() >= kLevel2) spawn(search_for_good_blocks(serving_));
}

Task<Result<ReplicaEpochPointer>> Replica::await_epoch(Epoch epoch) {
    const Instant deadline = now() + kPatience;
    while (!serves(epoch)) {
        if (epoch < cluster_.log().epoch() || now() >= deadline) {
            co_return fail(Code::retry, "this node does not serve epoch {}", epoch.value);
        }
        co_await epoch_changed_.wait_until(deadline);
    }
    co_return serving_;
}

Task<wire::Reply> Replica::handle(Method method, wire::Message request) {
    switch (method) {
        case Method::write: return handle_write(std::move(request));
        case Method::adopt: return handle_adoption(std::move(request));
        case Method::put_fragment: return handle_fragment_put(std::move(request));
        case Method::read_fragment:
        case Method::find_fragments: return handle_fragment_query(std::move(request));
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

/// It follows a Prepare in the same epoch, so it never waits for the epoch and cannot be overtaken.
Task<wire::Reply> Replica::handle_write(wire::Message request) {
    auto order = protocol::decode_write(std::move(request));
    if (!order) co_return pass_on(order);
    if (!serves(order->epoch))
        co_return fail(Code::retry, "this node does not serve epoch {}", order->epoch.value);
    const ReplicaEpochPointer serving = serving_;
    co_return co_await serve_write(*serving, std::move(order->write));
}

Task<wire::Reply> Replica::handle_adoption(wire::Message request) {
    const auto order = protocol::decode_adoption(request);
    if (!order) co_return pass_on(order);
    if (!serves(order->epoch))
        co_return fail(Code::retry, "this node does not serve epoch {}", order->epoch.value);
    const ReplicaEpochPointer serving = serving_;
    co_return co_await serve_adoption(*serving, order->adoption);
}

Task<wire::Reply> Replica::handle_fragment_put(wire::Message request) {
    auto order = protocol::decode_write(std::move(request));
    if (!order) co_return pass_on(order);
    const auto serving = co_await await_epoch(order->epoch);
    if (!serving) co_return pass_on(serving);
    co_return co_await serve_fragment_put(**serving, std::move(order->write));
}

Task<wire::Reply> Replica::handle_fragment_query(wire::Message request) {
    const auto query = coding::decode_fragment_query(request);
    if (!query) co_return pass_on(query);
    Result<ReplicaEpochPointer> serving = serving_;
    if (!serves(query->epoch)) serving = co_await await_epoch(query->epoch);
    if (!serving) co_return pass_on(serving);
    co_return co_await serve_fragment_query(**serving, *query);
}

Task<wire::Reply> Replica::handle_prepare(wire::Message request) {
    const auto prepare = protocol::decode_prepare(request);
    if (!prepare) co_return pass_on(prepare);
    const auto serving = co_await await_epoch(prepare->epoch);
    if (!serving) co_return pass_on(serving);
    const std::shared_ptr<Recovery> recovery = recovery_;
    co_return co_await serve_prepare(**serving, *recovery, *prepare);
}

Task<wire::Reply> Replica::handle_query(Method method, wire::Message request) {
    auto query = protocol::decode_query(request);
    if (!query) co_return pass_on(query);
    Result<ReplicaEpochPointer> serving = serving_;
    if (!serves(query->epoch)) serving = co_await await_epoch(query->epoch);
    if (!serving) co_return pass_on(serving);
    if (method == Method::mend) co_return co_await serve_mend(**serving, std::move(*query));
    const std::shared_ptr<Recovery> recovery = recovery_;
    co_return co_await serve_query(**serving, *recovery, std::move(*query), method == Method::read);
}

template <typename Proto>
Task<wire::Reply> Replica::handle_peering(Task<wire::Reply> (*serve)(ReplicaEpoch&, const Proto&),
                                          wire::Message request) {
    const auto parsed = protocol::decode_request<Proto>(request);
    if (!parsed) co_return pass_on(parsed);
    const auto serving = co_await await_epoch(epoch_of(*parsed));
    if (!serving) co_return pass_on(serving);
    co_return co_await serve(**serving, *parsed);
}

Backlog Replica::backlog() {
    if (!serving_) return {};
    ReplicaEpoch& serving = *serving_;

    Backlog backlog{.unpeered_shards = serving.assignment->shards.size() - serving.open.size(),
                    .to_free = sweeper_.count_garbage(serving),
                    .out_of_space = recovery_->is_out_of_space() || !reporter_.needs().excused.empty()};
    // Their layer may have been deleted since they were let in.
    for (const ObjectId& fragment : serving.replacing)
        backlog.to_free += serving.is_deleted(fragment.layer) ? 1 : 0;
    for (const auto& [shard, state] : store_.table().shards()) {
        if (!serving.catalog().redundancies.contains(shard.pool)) continue;
        if (serving.assignment->has(shard)) {
            backlog.lacking_objects += state.lacking;
        } else if (const Holders* holders = serving.map.holders(shard);
                   holders != nullptr && holders->is_full_set()) {
            backlog.to_free += std::max<std::uint64_t>(state.objects, 1);
        }
    }
    return backlog;
}

}  // namespace sheepfold::replica
