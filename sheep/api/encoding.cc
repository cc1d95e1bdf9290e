#include "api/encoding.h"

#include "api/requests.h"

namespace sheepfold::api {
namespace {

using Due = replica::Ripening::Due;

constexpr Duration kShortestRound = 100ms;
constexpr Duration kLongestRound = 5s;
/// Longer than collie takes to ask again.
constexpr Duration kUrgeLifetime = 2s;
constexpr std::size_t kMostUrgedAtOnce = 1024;

Task<Result<std::vector<Due>>> collect_due(replica::ReplicaEpoch& serving) {
    co_return co_await serving.ripening->collect(serving);
}

/// The owners of VDIs that are no members, and since when this has been seen.
class Absences {
public:
    bool is_recent(NodeId node, const EpochRecord& record, Duration grace) {
        if (!node || record.member(node) != nullptr) return false;
        return now() - since_.try_emplace(node, now()).first->second < grace;
    }
    void forget_members(const EpochRecord& record) {
        std::erase_if(since_, [&record](const auto& entry) { return record.member(entry.first) != nullptr; });
    }

private:
    std::map<NodeId, Instant> since_;
};

/// Without `absences` the operator has urged it, and no owner is waited for.
Task<> announce(Context& context, const std::vector<std::vector<Due>>& parts, Absences* absences) {
    const membership::RecordPointer record = context.membership.view().serving;
    const CatalogPointer catalog = context.membership.view().catalog;
    if (!record) co_return;
    std::map<LayerId, pb::DueObjects::Layer> layers;
    for (const std::vector<Due>& part : parts) {
        for (const Due& due : part) {
            pb::DueObjects::Layer& layer = layers[due.object.layer];
            (due.heat == coding::Heat::hot ? layer.mutable_hot() : layer.mutable_cold())
                ->Add(due.object.index);
        }
    }
    if (absences != nullptr) absences->forget_members(*record);
    const Duration grace = std::chrono::seconds(catalog->get(kLeaveGrace));
    std::map<NodeId, pb::DueObjects> messages;
    for (auto& [id, layer] : layers) {
        const catalog::Vdi* vdi = catalog->find(catalog->writer_of(id));
        const Member* owner = vdi == nullptr ? nullptr : vdi->owner_in(*record);
        // Its guest is most likely about to come back, and would be cut off if the master took the VDI.
        if (vdi != nullptr && owner == nullptr &&
            (layer.cold().empty() ||
             (absences != nullptr && absences->is_recent(vdi->owner.node, *record, grace))))
            continue;
        layer.set_layer(id.value);
        if (vdi != nullptr) layer.set_writer(vdi->id.value);
        *messages[owner == nullptr ? record->members.front().id : owner->id].add_layers() = std::move(layer);
    }
    std::vector<Task<std::vector<wire::Reply>>> calls;
    for (auto& [node, message] : messages) {
        message.set_urged(absences == nullptr);
        calls.push_back(
            context.ask_each({*record->member(node)}, wire::Method::encode_due, wire::to_message(message)));
    }
    co_await when_all(std::move(calls));
}

struct Waiting {
    std::uint64_t count = 0;
    std::uint64_t blocked = 0;
    /// Some of them.
    std::vector<Due> due;
};

Task<Result<Waiting>> find_waiting(replica::ReplicaEpoch& serving, std::set<LayerId> layers, Instant since) {
    std::set<PoolId> pools;
    for (const LayerId id : layers) {
        if (const auto* layer = serving.catalog().layers.nodes().find(id)) pools.insert(layer->scheme.pool);
    }
    for (const auto& entry : serving.assignment->shards) {
        if (pools.contains(entry.first.pool) && !serving.open.contains(entry.first))
            co_return fail(Code::retry, "a shard has not been peered yet");
    }
    const store::ObjectTable& table = serving.store->table();
    Waiting waiting;
    // Only the first holder counts an object, but none is done while another still has it to come.
    bool has_more = false;
    for (const ObjectId& object : table.unsettled()) {
        if (!layers.contains(object.layer) || !serving.open.contains(object.shard) ||
            !serving.ripening->has_waited_since(object, since))
            continue;
        has_more = true;
        if (!replica::is_first_holder(serving, object)) continue;
        ++waiting.count;
        if (!replica::has_its_zones(serving, object)) {
            ++waiting.blocked;
        } else if (waiting.due.size() < kMostUrgedAtOnce) {
            waiting.due.push_back({.object = object, .heat = coding::Heat::cold});
        }
    }
    for (const auto& [shard, state] : table.shards()) {
        if (has_more || state.lacking == 0 || !serving.open.contains(shard) ||
            serving.catalog().code_of(shard.pool))
            continue;
        has_more = std::ranges::any_of(table.objects_of(shard), [&](const auto& entry) {
            return entry.second.lacking() && layers.contains(entry.first.layer);
        });
    }
    waiting.count = std::max<std::uint64_t>(waiting.count, has_more ? 1 : 0);
    co_return waiting;
}

Task<Result<pb::Encoding>> urge_own_objects(Context& context, const std::set<LayerId>& layers, Duration ago) {
    const std::function<Task<Result<Waiting>>(replica::ReplicaEpoch&)> work =
        [layers, since = now() - ago](replica::ReplicaEpoch& serving) {
            return find_waiting(serving, layers, since);
        };
    auto parts = co_await context.on_each_disk(work);
    if (!parts) co_return pass_on(parts);
    pb::Encoding answer;
    std::vector<std::vector<Due>> due;
    for (Waiting& part : *parts) {
        answer.set_waiting(answer.waiting() + part.count);
        answer.set_blocked(answer.blocked() + part.blocked);
        due.push_back(std::move(part.due));
    }
    co_await announce(context, due, nullptr);
    co_await list_stuck_work(context, *answer.mutable_stuck());
    co_return answer;
}

}  // namespace

Task<> announce_due_objects(Context& context) {
    const membership::View& view = context.membership.view();
    const auto has_work = [&view] {
        return view.serving && std::ranges::any_of(view.catalog->redundancies, [&view](const auto& entry) {
                   return entry.second.code && view.catalog->first_use_of(entry.first);
               });
    };
    const std::function<Task<Result<std::vector<Due>>>(replica::ReplicaEpoch&)> work = collect_due;
    Absences absences;
    while (true) {
        while (!has_work()) co_await context.membership.view_changed().wait();
        const Duration delay = std::chrono::seconds(view.catalog->get(kEncodeDelay));
        co_await sleep_for(std::clamp(delay / 4, kShortestRound, kLongestRound));
        const auto parts = co_await context.on_each_disk(work);
        if (parts) co_await announce(context, *parts, &absences);
    }
}

Task<Result<pb::Nothing>> encode_due(Context& context, const pb::DueObjects& request) {
    for (const pb::DueObjects::Layer& layer : request.layers()) {
        const volume::Gateways::Lane& lane = context.gateways.lane_of(VdiId(layer.writer()));
        co_await run_on(*lane.thread, [&] {
            volume::DueObjects& due = lane.gateway->context().due;
            for (const std::uint32_t index : layer.hot())
                due.add(LayerId(layer.layer()), index, coding::Heat::hot);
            for (const std::uint32_t index : layer.cold())
                due.add(LayerId(layer.layer()), index, coding::Heat::cold);
            if (request.urged()) due.urged_until = now() + kUrgeLifetime;
            lane.gateway->context().changed.notify_all();
        });
    }
    co_return pb::Nothing();
}

Task<Result<pb::Encoding>> vdi_encode(Context& context, const pb::EncodeQuery& request) {
    const auto current = co_await context.current_catalog();
    if (!current) co_return pass_on(current);
    const catalog::Catalog& catalog = **current;
    const auto vdi = catalog.find(request.name());
    if (!vdi) co_return pass_on(vdi);
    if (!(*vdi)->scheme.code)
        co_return fail(Code::failed,
                       "{} has no code; give it one with 'collie vdi alter-copy -c DATA:PARITY'",
                       quoted_text(request.name()));
    std::vector<const catalog::Vdi*> readers{*vdi};
    if (!(*vdi)->is_snapshot()) std::ranges::copy(catalog.own_snapshots(**vdi), std::back_inserter(readers));
    const std::set<LayerId> layers = layers_of(catalog, readers);
    const Duration ago =
        std::chrono::milliseconds(std::min(request.milliseconds_ago(), kSecondsPerYear * 1000));
    if (request.local_only()) co_return co_await urge_own_objects(context, layers, ago);

    pb::EncodeQuery local = request;
    local.set_local_only(true);
    wire::Message message = wire::to_message(local);
    const std::vector<Member> members = context.membership.log().latest().members;
    const auto replies = co_await context.ask_each(members, wire::Method::vdi_encode, std::move(message));
    pb::Encoding all;
    all.set_waiting(std::ranges::count_if(
        layers, [&](LayerId layer) { return catalog.layers.with_work().contains(layer); }));
    for (const wire::Reply& reply : replies) {
        const auto part = wire::parse_reply<pb::Encoding>(reply);
        if (!part) co_return fail(Code::retry, "{}", part.error().message);
        all.set_waiting(all.waiting() + part->waiting());
        all.set_blocked(all.blocked() + part->blocked());
        for (const pb::Stuck& stuck : part->stuck()) {
            if (layers.contains(LayerId(stuck.layer()))) *all.add_stuck() = stuck;
        }
    }
    co_return all;
}

}  // namespace sheepfold::api
