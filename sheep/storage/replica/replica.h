#pragma once

#include <memory>

#include "control/membership/cluster.h"
#include "storage/replica/excusal.h"
#include "storage/replica/replica_epoch.h"
#include "storage/replica/scrubber.h"
#include "storage/replica/sweeper.h"

/// Keeps one disk's copies equal to those of the other holders. In each epoch a shard's leader (leader.h)
/// finds out which copy is current (peering.h), its holders activate it (holder.h) and serve gateways
/// (data_service.h), and `Recovery` fetches what they lack. The `Scrubber` looks for bad blocks, mender.h
/// mends them, and the `Sweeper` frees deleted ones. fragments.h has what differs for
/// fragments, and `Ripening` knows which objects are due to be encoded.
namespace sheepfold::replica {

class Recovery;

/// What is left to do before a disk's data is where it belongs.
struct Backlog {
    std::uint64_t unpeered_shards = 0;
    std::uint64_t lacking_objects = 0;
    /// Objects of deleted VDIs, and shards that have moved to other nodes.
    std::uint64_t to_free = 0;
    bool out_of_space = false;

    [[nodiscard]] std::uint64_t total() const { return unpeered_shards + lacking_objects + to_free; }
};

/// One disk's copies: serves gateways, leaders and other holders, and runs recovery in each epoch.
class Replica {
public:
    Replica(membership::Cluster& cluster, net::Peers& peers, store::Store& store, std::uint16_t disk,
            Counters& counters);

    void on_view();
    /// The store must have been synced since the last epoch ended, since peering must see all its writes.
    void assign(std::shared_ptr<const Assignment> assignment);
    /// Ends the epoch, and takes back what this disk has asked of the cluster.
    void suspend();
    /// Whether the work of all epochs has ended.
    [[nodiscard]] bool is_idle() const { return epochs_.use_count() == 1; }

    Task<wire::Reply> handle(wire::Method method, wire::Message request);
    /// Waits a little for the epoch to begin here. Code::retry if it does not, or has ended.
    Task<Result<ReplicaEpochPointer>> await_epoch(Epoch epoch);
    /// Empty while no epoch serves.
    Backlog backlog();

private:
    void end_epoch();
    [[nodiscard]] bool serves(Epoch epoch) const { return serving_ && serving_->epoch() == epoch; }
    Task<wire::Reply> handle_write(wire::Message request);
    Task<wire::Reply> handle_adoption(wire::Message request);
    Task<wire::Reply> handle_fragment_put(wire::Message request);
    Task<wire::Reply> handle_fragment_query(wire::Message request);
    Task<wire::Reply> handle_prepare(wire::Message request);
    Task<wire::Reply> handle_query(wire::Method method, wire::Message request);
    template <typename Proto>
    Task<wire::Reply> handle_peering(Task<wire::Reply> (*serve)(ReplicaEpoch&, const Proto&),
                                     wire::Message request);

    membership::Cluster& cluster_;
    net::Peers& peers_;
    store::Store& store_;
    std::uint16_t disk_;
    Counters& counters_;
    Reporter reporter_;
    Sweeper sweeper_;
    /// Each epoch holds a copy.
    std::shared_ptr<bool> epochs_ = std::make_shared<bool>();
    Scrubber scrubber_;
    Excusal excusal_;
    Ripening ripening_;
    std::shared_ptr<const catalog::Catalog> catalog_;
    ReplicaEpochPointer serving_;
    std::shared_ptr<Recovery> recovery_;
    Condition epoch_changed_;
};

}  // namespace sheepfold::replica
