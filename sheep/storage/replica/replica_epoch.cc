#include "storage/replica/replica_epoch.h"

namespace sheepfold::replica {

void Reporter::set_rebuilding(bool rebuilding) {
    if (std::exchange(needs_.rebuilding, rebuilding) != rebuilding) cluster_.report(part_, needs_);
}

void Reporter::set_excused(std::vector<ShardId> shards) {
    needs_.excused = std::move(shards);
    cluster_.report(part_, needs_);
}

ReplicaEpoch::ReplicaEpoch(membership::Cluster& owner, net::Peers& links, Reporter& teller, Counters& totals)
    : cluster(owner), reporter(teller), counters(totals), map(owner.view().serving), peers(links) {}

Result<> ReplicaEpoch::check_current() const {
    if (ended) return fail(Code::retry, "epoch {} has ended", epoch().value);
    return {};
}

Task<Result<>> ReplicaEpoch::commit(store::Transaction transaction) const {
    if (!ended) co_return co_await store->commit(std::move(transaction));
    discard(transaction);
    co_return check_current();
}

void ReplicaEpoch::discard(const store::Transaction& transaction) const {
    for (const store::Update& update : transaction.updates) store->discard(update);
}

Task<> ReplicaEpoch::pause(Duration time) {
    const Instant deadline = now() + time;
    while (!ended && now() < deadline) co_await changed.wait_until(deadline);
}

void ReplicaEpoch::end() {
    ended = true;
    peers.end();
    changed.notify_all();
}

bool ReplicaEpoch::has_clients() {
    const std::uint64_t requests = counters.reads + counters.writes;
    if (std::exchange(requests_seen_, requests) != requests) busy_at_ = now();
    return busy_at_ > now() - kBusyTime;
}

store::Store::GapFinder ReplicaEpoch::gap_finder() const {
    if (catalog().gaps.empty()) return nullptr;
    return [this](const ObjectId& object, Version version) { return catalog().lost_in_gap(object, version); };
}

void ReplicaEpoch::set_awaited(Wait wait, membership::NodeSet nodes) {
    if (ended) return;
    awaited_[wait] = std::move(nodes);
    membership::Needs needs = reporter.needs();
    needs.awaited.clear();
    for (const auto& [key, some] : awaited_) needs.awaited.insert(some.begin(), some.end());
    needs.epoch = needs.awaited.empty() ? Epoch() : epoch();
    reporter.set(std::move(needs));
}

}  // namespace sheepfold::replica
