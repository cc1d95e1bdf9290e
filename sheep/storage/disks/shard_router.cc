#include "storage/disks/shard_router.h"

#include "coding/messages.h"
#include "peering.pb.h"
#include "protocol/data_messages.h"
#include "storage/replica/leader.h"

namespace sheepfold::disks {
namespace {

using wire::Method;

Task<wire::Reply> turn_away(Error error) {
    co_return std::unexpected(std::move(error));
}

Error not_served(Epoch epoch) {
    return fail(Code::retry, "this node does not serve epoch {}", epoch.value).error();
}

/// What a request between holders is about: its epoch, and the pool that must have been assigned.
struct Subject {
    Epoch epoch;
    std::optional<ShardId> shard;
};

Subject subject_of(const pb::Shards& shards) {
    return {Epoch(shards.epoch()), ShardId{.pool = pool_numbered(shards.pool())}};
}

Result<Subject> subject_of(Method method, const std::string& head) {
    if (method == Method::activate) {
        const auto parsed = wire::parse<pb::ActivateHead>(head);
        return parsed ? Result<Subject>(subject_of(parsed->shards())) : pass_on(parsed);
    }
    // The others begin alike, and only these have a pool next.
    const auto parsed = wire::parse<pb::RequestHead>(head);
    if (!parsed) return pass_on(parsed);
    const bool has_pool =
        method != Method::manifest && method != Method::pull && method != Method::list_damage;
    const ShardId shard{.pool = pool_numbered(parsed->pool())};
    return Subject{Epoch(parsed->epoch()), has_pool ? std::optional(shard) : std::nullopt};
}

}  // namespace

ShardRouter::ShardRouter(membership::Cluster& cluster, Network& network, bool leads)
    : cluster_(cluster), peers_(network, cluster.self().id, *this), leads_(leads) {
    cluster.watch(peers_);
    cluster.subscribe([this] { on_view(); });
}

void ShardRouter::on_view() {
    const membership::View& view = cluster_.view();
    const Epoch serving = view.serving ? view.serving->number : Epoch();
    if (homes_ && homes_->epoch != serving) homes_.reset();
    if (leadership_ && leadership_->epoch() != serving) std::exchange(leadership_, nullptr)->end();
    for (Disk* disk : own_disks_) disk->on_view();
    homes_changed_.notify_all();
    if (!view.serving) return;

    if (std::exchange(linked_in_, serving) != serving) peers_.begin_epoch(*view.serving);
    if (!leads_) return;
    if (!leadership_)
        leadership_ = std::make_shared<replica::ReplicaEpoch>(cluster_, peers_, reporter_, no_counters_);
    for (const Redundancy& redundancy : leadership_->map.learn(*view.catalog))
        spawn(replica::lead_shards(leadership_, redundancy));
    leadership_->changed.notify_all();
}

void ShardRouter::take(HomesPointer homes) {
    const membership::View& view = cluster_.view();
    if (!view.serving || view.serving->number != homes->epoch) return;
    homes_ = std::move(homes);
    for (std::size_t i = 0; i < homes_->disks.size(); ++i) {
        Disk* disk = homes_->disks[i];
        if (!disk->thread.is_current()) continue;
        if (std::ranges::count(own_disks_, disk) == 0) own_disks_.push_back(disk);
        disk->assign(cluster_, peers_, homes_->assignments[i]);
    }
    homes_changed_.notify_all();
}

bool ShardRouter::has_homes(Epoch epoch, std::optional<PoolId> pool) const {
    return homes_ && homes_->epoch == epoch && (!pool || homes_->pools.contains(*pool));
}

Task<wire::Reply> ShardRouter::handle(Method method, wire::Message request) {
    if (wire::service_of(method) == wire::Service::peering) {
        const auto subject = subject_of(method, request.head);
        if (!subject) return turn_away(subject.error());
        return forward_later(method, std::move(request), subject->epoch, subject->shard);
    }
    if (wire::service_of(method) != wire::Service::data) return net::refuse_unknown(method);
    const auto target = protocol::decode_target(request);
    if (!target) return turn_away(target.error());
    if (method == Method::find_fragments)
        return forward_later(method, std::move(request), target->epoch, std::nullopt);
    if (has_homes(target->epoch, target->shard.pool))
        return forward(method, std::move(request), target->shard);
    // It follows a Prepare in the same epoch, so it never waits for the epoch and cannot be overtaken.
    if (method == Method::write || method == Method::adopt) return turn_away(not_served(target->epoch));
    return forward_later(method, std::move(request), target->epoch, target->shard);
}

Task<wire::Reply> ShardRouter::forward(Method method, wire::Message request, ShardId shard) {
    Disk* home = homes_->of(shard);
    if (home == nullptr) return turn_away({Code::retry, "this node does not hold the shard"});
    return ask(*home, method, std::move(request));
}

Task<wire::Reply> ShardRouter::forward_later(Method method, wire::Message request, Epoch epoch,
                                             std::optional<ShardId> shard) {
    const Instant deadline = now() + replica::kPatience;
    while (!has_homes(epoch, shard ? std::optional(shard->pool) : std::nullopt)) {
        if (epoch < cluster_.log().epoch() || now() >= deadline) co_return std::unexpected(not_served(epoch));
        co_await homes_changed_.wait_until(deadline);
    }
    Task<wire::Reply> call = wire::service_of(method) == wire::Service::data && shard
                                 ? forward(method, std::move(request), *shard)
                                 : ask_disks(homes_, method, std::move(request));
    co_return co_await call;
}

std::uint64_t ShardRouter::reply_bytes(Method method, const wire::Message& request) const {
    if (method == Method::pull) return kObjectBytes;
    if (method == Method::read_fragment || method == Method::find_fragments) {
        const auto rows = coding::decode_fragment_query(request);
        return rows ? rows->blocks() * kBlockBytes : 0;
    }
    if (method != Method::read) return 0;
    const auto query = protocol::decode_query(request);
    return query ? query->range.count * kBlockBytes : 0;
}

}  // namespace sheepfold::disks
