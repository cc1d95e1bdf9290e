#include "net/peers.h"

namespace sheepfold::net {
namespace {

/// The failure detector is much quicker. This is for a connection that dies while its peer lives.
constexpr Duration kStallTime = 30s;
/// TCP backs off, so a link that has been cut stays silent for long after the network has healed.
constexpr Duration kDoubtfulAfter = 300ms;

}  // namespace

const std::shared_ptr<Link>& Peers::link_to(const Destination& to) {
    std::shared_ptr<Link>& link = links_[to];
    if (!link || link->closed()) link = Link::open(network_, to);
    return link;
}

Task<wire::Reply> Peers::call(const Member& to, wire::Method method, const wire::Message& request,
                              const EpochCalls* group) {
    if (to.id == self_) return local_.handle(method, request);
    return call_peer({.node = to.id, .address = to.address}, method, request, group);
}

Task<wire::Reply> Peers::call_peer(Destination to, wire::Method method, const wire::Message& request,
                                   const EpochCalls* group) {
    if (group != nullptr && group->ended()) co_return fail(Code::unavailable, "the epoch has ended");
    const std::shared_ptr<Link> link = link_to(to);
    co_return co_await link->call(method, request, group);
}

void Peers::tell(const Destination& to, wire::Method method, const wire::Message& message) {
    link_to(to)->tell(method, message);
}

void Peers::begin_epoch(const EpochRecord& record) {
    const auto is_doubtful = [&](const Destination& to, const Link& link) {
        const Member* run = find_member(members_, to.node);
        return run == nullptr || !record.includes(*run) ||
               now() - link.silent_since().value_or(now()) > kDoubtfulAfter;
    };
    close_if(is_doubtful, "the epoch has ended");
    members_ = record.members;
}

void EpochCalls::end() {
    ended_ = true;
    for (const auto& [to, link] : peers_.links_) link->abandon(this, "the epoch has ended");
}

Task<> Peers::watch_for_stalls() {
    const auto stalled = [](const Destination&, const Link& link) {
        return now() - link.silent_since().value_or(now()) > kStallTime;
    };
    while (true) {
        co_await sleep_for(kStallTime / 4);
        close_if(stalled, "it has stopped answering");
    }
}

std::vector<NodeId> Peers::silent_for(Duration time) const {
    std::vector<NodeId> nodes;
    for (const auto& [to, link] : links_) {
        if (const auto since = link->silent_since(); since && now() - *since > time) nodes.push_back(to.node);
    }
    return nodes;
}

bool Peers::is_linked_to(const Member& peer) const {
    const auto link = links_.find({.node = peer.id, .address = peer.address});
    return link != links_.end() && !link->second->closed();
}

bool Peers::has_unsent() const {
    return std::ranges::any_of(links_, [](const auto& entry) { return entry.second->has_unsent(); });
}

}  // namespace sheepfold::net
