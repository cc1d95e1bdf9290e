#include "storage/replica/data_service.h"

#include "storage/replica/mender.h"
#include "storage/replica/relay.h"

namespace sheepfold::replica {
namespace {

/// What was found holds only if this is still so afterwards.
Result<> check_readable(const ReplicaEpoch& serving, std::span<const LayerId> layers) {
    if (std::ranges::any_of(layers, [&](LayerId layer) { return serving.is_deleted(layer); })) {
        return fail(Code::missing, "the VDI has been deleted");
    }
    return serving.check_current();
}

wire::Message receipt_for(const ReplicaEpoch& serving, const ObjectState& state, bool in_gap = false) {
    return protocol::encode(protocol::Receipt{.version = state.version,
                                              .room = serving.store->room(),
                                              .in_gap = in_gap,
                                              .marked = state.marks != nullptr,
                                              .unsettled = state.unsettled,
                                              .disk = serving.disk,
                                              .guest_margin = guest_margin(serving.store->capacity_bytes())});
}

/// Fetches the highest of the query's objects that is lacking.
Task<Result<>> fetch_lacking(ReplicaEpoch& serving, Recovery& recovery, const protocol::Query& query) {
    const auto layer = std::ranges::find_if(
        query.layers, [&](LayerId id) { return serving.store->table().find(query.object(id)).lacking(); });
    if (layer == query.layers.end()) co_return serving.check_current();
    auto here = co_await recovery.demand(query.object(*layer), Reserve::keep, now() + kPatience);
    if (!here) co_return fail(Code::retry, "{}", here.error().message);
    co_return serving.check_current();
}

}  // namespace

Task<Result<>> until_open(ReplicaEpoch& serving, ShardId shard, Instant deadline) {
    while (!serving.open.contains(shard)) {
        if (serving.ended || now() >= deadline)
            co_return fail(Code::retry, "the shard has not been peered yet");
        co_await serving.changed.wait_until(deadline);
    }
    co_return serving.check_current();
}

Task<wire::Reply> serve_prepare(ReplicaEpoch& serving, Recovery& recovery, protocol::Prepare request) {
    const Instant deadline = now() + kPatience;
    if (auto open = co_await until_open(serving, request.object.shard, deadline); !open)
        co_return pass_on(open);
    auto here = co_await recovery.demand(request.object,
                                         request.frees ? Reserve::may_use_half : Reserve::keep, deadline);
    if (here && request.reclaim) co_await serving.store->make_room();
    const bool full =
        here ? request.reclaim && serving.store->room() < kBlocksPerObject : here.error().code == Code::full;
    if (full && recovery.excusal().ask(serving, request.object.shard))
        co_return fail(Code::retry, "this node is leaving the shard to its other holders");
    if (!here) co_return pass_on(here);
    if (auto valid = check_readable(serving, std::span(&request.object.layer, 1)); !valid)
        co_return pass_on(valid);
    const ObjectState state = serving.store->table().find(request.object);
    co_return receipt_for(serving, state, serving.catalog().lost_in_gap(request.object, state.version) > 0);
}

Task<wire::Reply> serve_write(ReplicaEpoch& serving, Write write) {
    // The turn is passed on at once: the next write runs only after this one has entered the store.
    co_await serving.write_order.acquire();
    if (auto valid = check_readable(serving, std::span(&write.object.layer, 1)); !valid)
        co_return pass_on(valid);
    if (!serving.open.contains(write.object.shard))
        co_return fail(Code::failed, "the shard is not open here");
    ++serving.counters.writes;
    serving.counters.bytes_written += write.data.size();
    serving.ripening->note(write);
    const Version version = write.makes;
    write.lost_in_gap = serving.catalog().lost_in_gap(write.object, write.follows);
    if (auto written = co_await serving.store->write(std::move(write)); !written) co_return pass_on(written);
    co_return receipt_for(serving, {.version = version});
}

Task<wire::Reply> serve_adoption(ReplicaEpoch& serving, Adoption adoption) {
    const std::array layers{adoption.object.layer, adoption.from};
    ++serving.counters.writes;
    while (true) {
        if (auto settled = co_await serving.store->settle(adoption.source()); !settled)
            co_return pass_on(settled);
        co_await serving.write_order.acquire();
        if (auto valid = check_readable(serving, layers); !valid) co_return pass_on(valid);
        if (!serving.open.contains(adoption.object.shard))
            co_return fail(Code::failed, "the shard is not open here");
        if (serving.catalog().lost_in_gap(adoption.object, adoption.follows) > 0 ||
            serving.catalog().lost_in_gap(adoption.source(), adoption.from_version) > 0)
            co_return fail(Code::failed, "an object that lies in a gap has to be copied");
        const auto done = co_await serving.store->adopt(adoption);
        if (done) co_return receipt_for(serving, {.version = adoption.makes});
        if (done.error().code != Code::retry) co_return pass_on(done);
    }
}

Task<wire::Reply> serve_query(ReplicaEpoch& serving, Recovery& recovery, protocol::Query query,
                              bool with_data) {
    if (!serving.open.contains(query.shard)) {
        if (auto open = co_await until_open(serving, query.shard, now() + kPatience); !open)
            co_return pass_on(open);
    }
    ++serving.counters.reads;
    const ObjectId top = query.object(query.layers.front());
    auto findings =
        co_await serving.store->look_up(top, query.layers, query.range, with_data, serving.gap_finder());
    while (!findings && findings.error().code == Code::retry && query.may_wait) {
        if (const auto here = co_await fetch_lacking(serving, recovery, query); !here) {
            findings = co_await relay_query(serving, query, with_data);
            break;
        }
        findings =
            co_await serving.store->look_up(top, query.layers, query.range, with_data, serving.gap_finder());
    }
    if (!findings) co_return pass_on(findings);
    if (auto valid = check_readable(serving, query.layers); !valid) co_return pass_on(valid);
    serving.counters.bytes_read += findings->data.size();
    co_return protocol::encode(std::move(*findings));
}

Task<wire::Reply> serve_mend(ReplicaEpoch& serving, protocol::Query query) {
    for (const LayerId layer : query.layers) {
        const auto inspection = co_await inspect(serving, query.object(layer), query.range, Repair::mend);
        if (!inspection) co_return pass_on(inspection);
        if (!inspection->mendable.empty())
            co_return fail(Code::full, "the store is too full to mend a block");
    }
    co_return wire::Message();
}

}  // namespace sheepfold::replica
