#pragma once

#include <map>
#include <memory>
#include <set>

#include "control/membership/cluster.h"
#include "net/peers.h"
#include "protocol/shard_map.h"
#include "storage/replica/ripening.h"
#include "storage/store/store.h"

namespace sheepfold::replica {

/// How long a request waits before it is answered with Code::retry. It keeps the links visibly alive.
inline constexpr Duration kPatience = 1s;
inline constexpr Duration kRetryPause = 100ms;
/// A node counts as having clients for this long after a request.
inline constexpr Duration kBusyTime = 500ms;

/// Of one disk, since the sheep started.
struct Counters {
    std::uint64_t recovery_bytes_received = 0;
    std::uint64_t objects_recovered = 0;
    std::uint64_t bad_blocks = 0;
    std::uint64_t mended_blocks = 0;
    std::uint64_t reads = 0;
    std::uint64_t writes = 0;
    std::uint64_t bytes_read = 0;
    std::uint64_t bytes_written = 0;
};

/// Why a node waits for absent ones.
struct Wait {
    enum class For : std::uint8_t { peering, objects, good_blocks, fragments };
    For what;
    /// Each pool is peered by itself.
    PoolId pool;

    auto operator<=>(const Wait&) const = default;
};

/// What the node has assigned to one disk for an epoch. A pool that begins in it brings a new one.
struct Assignment {
    Epoch epoch;
    std::set<PoolId> pools;
    ByShard<bool> shards;
    /// Ascending: those of which several of the node's disks have, or will have, something.
    std::shared_ptr<const std::vector<ShardId>> scattered;

    [[nodiscard]] bool has(ShardId shard) const { return shards.contains(shard); }
};

/// Keeps membership told what a disk, or the leader of shards, needs. It outlives the epochs.
class Reporter {
public:
    /// A disk goes by its number.
    static constexpr std::size_t kLeader = SIZE_MAX;

    Reporter(membership::Cluster& cluster, std::size_t part) : cluster_(cluster), part_(part) {}

    [[nodiscard]] const membership::Needs& needs() const { return needs_; }
    void set(membership::Needs needs) {
        if (needs != needs_) cluster_.report(part_, needs_ = std::move(needs));
    }
    void set_rebuilding(bool rebuilding);
    void set_excused(std::vector<ShardId> shards);

private:
    membership::Cluster& cluster_;
    std::size_t part_;
    membership::Needs needs_;
};

/// The state of a disk's replica, or of the leader of shards, for one serving epoch. Work holds on to its
/// epoch, and changes the store only if the epoch has not ended. The next epoch begins with a sync of the
/// store, so nothing straddles two epochs.
struct ReplicaEpoch {
    ReplicaEpoch(membership::Cluster& owner, net::Peers& links, Reporter& teller, Counters& totals);

    [[nodiscard]] Epoch epoch() const { return map.record().number; }
    [[nodiscard]] Level level() const { return map.record().level; }
    [[nodiscard]] NodeId self() const { return cluster.self().id; }
    [[nodiscard]] const catalog::Catalog& catalog() const { return *cluster.view().catalog; }
    [[nodiscard]] bool is_deleted(LayerId layer) const { return catalog().is_deleted(layer); }
    [[nodiscard]] Result<> check_current() const;
    /// Like store::Store::commit, unless the epoch has ended.
    Task<Result<>> commit(store::Transaction transaction) const;
    void discard(const store::Transaction& transaction) const;
    /// Returns early if the epoch ends.
    Task<> pause(Duration time);
    void end();
    /// Whether this node has served a client since shortly before it was last asked.
    bool has_clients();

    /// Tells the master and the operator whom this node waits for.
    void set_awaited(Wait wait, membership::NodeSet nodes);
    /// For store::Store::look_up. Null while the cluster has no gap.
    [[nodiscard]] store::Store::GapFinder gap_finder() const;

    membership::Cluster& cluster;
    Reporter& reporter;
    Counters& counters;
    protocol::ShardMap map;
    net::EpochCalls peers;
    /// The leader has none of these five.
    store::Store* store = nullptr;
    Ripening* ripening = nullptr;
    std::uint16_t disk = 0;
    std::shared_ptr<const Assignment> assignment;
    /// By which the replica knows when its store is no longer used.
    std::shared_ptr<bool> token;
    bool ended = false;
    /// Wakes when the epoch ends, a shard opens, or the catalog or the assignment changes.
    Condition changed;

    /// Taken by a mend, which no write may overtake between its look and its change.
    Semaphore write_order{1};
    /// Fragments that are being replaced.
    std::set<ObjectId> replacing;
    Condition replaced;
    ByShard<bool> activating;
    /// With the number of holders that had all of the shard's objects then.
    ByShard<unsigned> open;
    /// Objects with bad blocks, of which every member has been asked for a good copy in this epoch.
    std::set<ObjectId> searched;
    /// When a node that this one copies from last had clients.
    Instant source_busy_at = Instant::min();

private:
    std::uint64_t requests_seen_ = counters.reads + counters.writes;
    Instant busy_at_ = Instant::min();
    std::map<Wait, membership::NodeSet> awaited_;
};

using ReplicaEpochPointer = std::shared_ptr<ReplicaEpoch>;

}  // namespace sheepfold::replica
