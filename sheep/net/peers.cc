#include "net/peers.h"

namespace sheepfold::net {
namespace {

/// The failure detector is much quicker. This is for a connection that dies while its peer lives.
constexpr Duration kStallTime = 30s;

}  // namespace

const std::shared_ptr<Link>& Peers::link_to(const Destination& to) {
    std::shared_ptr<Link>& link = links_[to];
    if (!link || link->closed()) link = Link::open(network_, to);
    return link;
}

Task<wire::Reply> Peers::call(const Member& to, wire::Method method, const wire::Message& request) {
    if (to.id == self_) return local_.handle(method, request);
    return call_peer({.node = to.id, .address = to.address}, method, request);
}

Task<wire::Reply> Peers::call_peer(Destination to, wire::Method method, const wire::Message& request) {
    if (shut_down_) co_return fail(Code::unavailable, "the epoch has ended");
    const std::shared_ptr<Link> link = link_to(to);
    co_return co_await link->call(method, request);
}

void Peers::tell(const Destination& to, wire::Method method, const wire::Message& message) {
    if (!shut_down_) link_to(to)->tell(method, message);
}

void Peers::shut_down(std::string_view reason) {
    shut_down_ = true;
    close_if([](const Destination&, const Link&) { return true; }, reason);
    stopping_.notify_all();
}

Task<> Peers::watch_for_stalls() {
    const auto stalled = [](const Destination&, const Link& link) {
        return now() - link.silent_since().value_or(now()) > kStallTime;
    };
    while (!shut_down_) {
        co_await stopping_.wait_for(kStallTime / 4);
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
