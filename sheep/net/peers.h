#pragma once

#include <map>
#include <memory>
#include <vector>

#include "net/handler.h"
#include "net/link.h"
#include "sheepfold/cluster/epoch_record.h"

namespace sheepfold::net {

class EpochCalls;

/// One thread's links, one for each peer, made on demand. Traffic that must not queue behind other traffic
/// has a set of its own.
class Peers {
public:
    /// Calls to this node itself go straight to `local`.
    Peers(Network& network, NodeId self, Handler& local) : network_(network), self_(self), local_(local) {}

    /// The request is on its way as soon as the task is started. Its arguments must outlive it.
    Task<wire::Reply> call(const Member& to, wire::Method method, const wire::Message& request,
                           const EpochCalls* group = nullptr);
    void tell(const Destination& to, wire::Method method, const wire::Message& message);

    /// `doomed` takes a Destination and its Link. The next message to that peer makes a new link.
    template <typename Predicate>
    void close_if(Predicate doomed, std::string_view reason) {
        std::erase_if(links_, [&](const auto& entry) {
            if (doomed(entry.first, *entry.second)) entry.second->close(reason);
            return entry.second->closed();
        });
    }
    /// Keeps the links to the same runs as before, unless they may be what has ended the last epoch.
    void begin_epoch(const EpochRecord& record);
    /// Runs for as long as the node, and closes links whose peer has answered nothing for very long.
    Task<> watch_for_stalls();
    [[nodiscard]] bool is_linked_to(const Member& peer) const;
    [[nodiscard]] bool has_unsent() const;
    /// The peers that have had calls to answer for that long, and have answered none.
    [[nodiscard]] std::vector<NodeId> silent_for(Duration time) const;

private:
    friend class EpochCalls;

    const std::shared_ptr<Link>& link_to(const Destination& to);
    Task<wire::Reply> call_peer(Destination to, wire::Method method, const wire::Message& request,
                                const EpochCalls* group);

    Network& network_;
    NodeId self_;
    Handler& local_;
    std::map<Destination, std::shared_ptr<Link>> links_;
    /// Of the last epoch.
    std::vector<Member> members_;
};

/// The calls that one part of a node makes in one epoch. They end with it, while the links stay.
class EpochCalls {
public:
    explicit EpochCalls(Peers& peers) : peers_(peers) {}

    Task<wire::Reply> call(const Member& to, wire::Method method, const wire::Message& request) {
        return peers_.call(to, method, request, this);
    }
    /// Fails those to other nodes: the calls under way, and all later ones.
    void end();
    [[nodiscard]] bool ended() const { return ended_; }

private:
    Peers& peers_;
    bool ended_ = false;
};

}  // namespace sheepfold::net
