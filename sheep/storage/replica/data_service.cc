#include "storage/replica/data_service.h"

#include "storage/replica/mender.h"
#include "storage/replica/relay.h"

namespace sheepfold::replica {
namespace {

Task<Result<>> until_open(Term& term, ShardId shard, Instant deadline) {
    while (!term.open.contains(shard)) {
        if (term.ended || now() >= deadline) co_return fail(Code::retry, "the shard has not been peered yet");
        co_await term.changed.wait_until(deadline);
    }
    co_return term.check_current();
}

/// What was found holds only if this is still so afterwards.
Result<> check_readable(const Term& term, std::span<const LayerId> layers) {
    if (std::ranges::any_of(layers, [&](LayerId layer) { return term.is_deleted(layer); })) {
        return fail(Code::missing, "the VDI has been deleted");
    }
    return term.check_current();
}

wire::Message receipt_for(const Term& term, Version version, bool in_gap) {
    return protocol::encode(protocol::Receipt{.version = version,
                                              .room = term.store->room(),
                                              .in_gap = in_gap,
                                              .disk = term.disk,
                                              .guest_margin = guest_margin(term.store->capacity_bytes())});
}

/// Fetches the highest of the query's objects that is lacking.
Task<Result<>> fetch_lacking(Term& term, Recovery& recovery, const protocol::Query& query) {
    const auto layer = std::ranges::find_if(
        query.layers, [&](LayerId id) { return term.store->table().find(query.object(id)).lacking(); });
    if (layer == query.layers.end()) co_return term.check_current();
    auto here = co_await recovery.demand(query.object(*layer), Reserve::keep, now() + kPatience);
    if (!here) co_return fail(Code::retry, "{}", here.error().message);
    co_return term.check_current();
}

}  // namespace

Task<wire::Reply> serve_prepare(Term& term, Recovery& recovery, protocol::Prepare request) {
    const Instant deadline = now() + kPatience;
    if (auto open = co_await until_open(term, request.object.shard, deadline); !open) co_return pass_on(open);
    auto here = co_await recovery.demand(request.object,
                                         request.frees ? Reserve::may_use_half : Reserve::keep, deadline);
    if (here && request.reclaim) co_await term.store->make_room();
    const bool full =
        here ? request.reclaim && term.store->room() < kBlocksPerObject : here.error().code == Code::full;
    if (full && recovery.excusal().ask(term, request.object.shard))
        co_return fail(Code::retry, "this node is leaving the shard to its other holders");
    if (!here) co_return pass_on(here);
    if (auto valid = check_readable(term, std::span(&request.object.layer, 1)); !valid)
        co_return pass_on(valid);
    const Version version = term.store->table().find(request.object).version;
    co_return receipt_for(term, version, term.catalog().lost_in_gap(request.object, version) > 0);
}

Task<wire::Reply> serve_write(Term& term, Write write) {
    // The turn is passed on at once: the next write runs only after this one has entered the store.
    co_await term.write_order.acquire();
    if (auto valid = check_readable(term, std::span(&write.object.layer, 1)); !valid)
        co_return pass_on(valid);
    if (!term.open.contains(write.object.shard)) co_return fail(Code::failed, "the shard is not open here");
    ++term.counters.writes;
    term.counters.bytes_written += write.data.size();
    const Version version = write.makes;
    write.lost_in_gap = term.catalog().lost_in_gap(write.object, write.follows);
    if (auto written = co_await term.store->write(std::move(write)); !written) co_return pass_on(written);
    co_return receipt_for(term, version, false);
}

Task<wire::Reply> serve_query(Term& term, Recovery& recovery, protocol::Query query, bool with_data) {
    if (!term.open.contains(query.shard)) {
        if (auto open = co_await until_open(term, query.shard, now() + kPatience); !open)
            co_return pass_on(open);
    }
    ++term.counters.reads;
    const ObjectId top = query.object(query.layers.front());
    auto findings =
        co_await term.store->look_up(top, query.layers, query.range, with_data, term.gap_finder());
    while (!findings && findings.error().code == Code::retry && query.may_wait) {
        if (const auto here = co_await fetch_lacking(term, recovery, query); !here) {
            findings = co_await relay_query(term, query, with_data);
            break;
        }
        findings = co_await term.store->look_up(top, query.layers, query.range, with_data, term.gap_finder());
    }
    if (!findings) co_return pass_on(findings);
    if (auto valid = check_readable(term, query.layers); !valid) co_return pass_on(valid);
    term.counters.bytes_read += findings->data.size();
    co_return protocol::encode(std::move(*findings));
}

Task<wire::Reply> serve_mend(Term& term, protocol::Query query) {
    for (const LayerId layer : query.layers) {
        const auto inspection = co_await inspect(term, query.object(layer), query.range, Repair::mend);
        if (!inspection) co_return pass_on(inspection);
        if (!inspection->mendable.empty())
            co_return fail(Code::full, "the store is too full to mend a block");
    }
    co_return wire::Message();
}

}  // namespace sheepfold::replica
