#pragma once

#include "net/peers.h"
#include "storage/disks/homes.h"

namespace sheepfold::disks {

/// One data thread's way into the node's storage: it passes each request of a gateway or a holder to the
/// disks that it concerns. It also tells the disks of this thread of each view. All calls are made on that
/// thread.
class ShardRouter final : public net::Handler {
public:
    /// One thread of a node `leads` the peering of the shards in which the node is the first holder.
    ShardRouter(membership::Cluster& cluster, Network& network, bool leads);

    /// Runs for as long as the node.
    Task<> watch_links() { return peers_.watch_for_stalls(); }
    void take(HomesPointer homes);

    Task<wire::Reply> handle(wire::Method method, wire::Message request) override;
    [[nodiscard]] std::uint64_t reply_bytes(wire::Method method, const wire::Message& request) const override;

private:
    void on_view();
    /// Without `copies`, for no class of shards in particular.
    [[nodiscard]] bool has_homes(Epoch epoch, std::optional<PoolId> pool) const;
    Task<wire::Reply> forward(wire::Method method, wire::Message request, ShardId shard);
    Task<wire::Reply> forward_later(wire::Method method, wire::Message request, Epoch epoch,
                                    std::optional<ShardId> shard);

    membership::Cluster& cluster_;
    net::Peers peers_;
    /// Null while this node does not serve, and until its shards have been assigned.
    HomesPointer homes_;
    Condition homes_changed_;
    /// Those that have ever had a epoch here.
    std::vector<Disk*> own_disks_;
    Epoch linked_in_;

    bool leads_;
    replica::Reporter reporter_{cluster_, replica::Reporter::kLeader};
    replica::Counters no_counters_;
    replica::ReplicaEpochPointer leadership_;
};

}  // namespace sheepfold::disks
