#include "storage/replica/term.h"

namespace sheepfold::replica {

Term::Term(membership::Cluster& owner, Network& network, net::Handler& local, Counters& totals)
    : cluster(owner), counters(totals), map(owner.view().serving), peers(network, owner.self().id, local) {
    owner.watch(peers);
}

Result<> Term::check_current() const {
    if (ended) return fail(Code::retry, "epoch {} has ended", epoch().value);
    return {};
}

Task<Result<>> Term::commit(store::Transaction transaction) const {
    if (!ended) co_return co_await store->commit(std::move(transaction));
    discard(transaction);
    co_return check_current();
}

void Term::discard(const store::Transaction& transaction) const {
    for (const store::Update& update : transaction.updates) store->discard(update);
}

Task<> Term::pause(Duration time) {
    const Instant deadline = now() + time;
    while (!ended && now() < deadline) co_await changed.wait_until(deadline);
}

void Term::end() {
    ended = true;
    peers.shut_down("the epoch has ended");
    changed.notify_all();
}

bool Term::has_clients() {
    const std::uint64_t requests = counters.reads + counters.writes;
    if (std::exchange(requests_seen_, requests) != requests) busy_at_ = now();
    return busy_at_ > now() - kBusyTime;
}

store::Store::GapFinder Term::gap_finder() const {
    if (catalog().gaps.empty()) return nullptr;
    return [this](const ObjectId& object, Version version) { return catalog().lost_in_gap(object, version); };
}

void Term::set_awaited(Wait wait, membership::NodeSet nodes) {
    if (ended) return;
    awaited_[wait] = std::move(nodes);
    membership::NodeSet all;
    for (const auto& [key, some] : awaited_) all.insert(some.begin(), some.end());
    cluster.set_awaited(std::move(all));
}

}  // namespace sheepfold::replica
