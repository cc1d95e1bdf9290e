#pragma once

#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "control/membership/cluster.h"
#include "net/peers.h"
#include "protocol/shard_map.h"
#include "volume/due_objects.h"
#include "volume/memory.h"

namespace sheepfold::volume {

/// How a gateway reaches the holders in one serving epoch. When it ends, every call under way fails.
struct GatewayEpoch {
    /// What is known of the free space on one disk of a holder, in blocks.
    struct Room {
        std::uint64_t advertised = 0;
        Instant advertised_at = Instant::min();
        /// Set aside for this gateway's writes under way.
        std::uint64_t reserved = 0;
        std::uint64_t guest_margin = 0;
    };

    GatewayEpoch(membership::Cluster& owner, net::Peers& links, Memory& remembered)
        : cluster(owner), memory(remembered), map(owner.view().serving), peers(links) {}

    [[nodiscard]] Epoch epoch() const { return map.record().number; }
    [[nodiscard]] std::uint16_t buckets() const { return map.record().parameters.buckets; }

    membership::Cluster& cluster;
    Memory& memory;
    protocol::ShardMap map;
    net::EpochCalls peers;
    bool ended = false;
    std::map<std::pair<NodeId, std::uint16_t>, Room> rooms;
    /// By packed shard, one for each holder.
    std::unordered_map<std::uint32_t, std::vector<Room*>> shard_rooms;
    Condition room_changed;
    /// Requests to mend that nobody waits for.
    std::size_t mends_under_way = 0;
};

using GatewayEpochPointer = std::shared_ptr<GatewayEpoch>;

/// What all parts of one gateway share.
struct Context {
    membership::Cluster& cluster;
    /// Null while this node does not serve.
    GatewayEpochPointer serving;
    /// Wakes whatever waits for the view, a lease, ownership, or the end of a pause.
    Condition changed;
    /// Why this node's work on a layer cannot go on until someone helps.
    std::map<LayerId, Error> stuck_layers;
    /// The latest write to any VDI that is no longer open here.
    Instant last_forgotten_write_at;
    /// When a request of a client last ended.
    Instant last_request_at = Instant::min();
    DueObjects due;
    /// The housekeeper may still be writing to these, although the work has been called off.
    std::set<LayerId> moving_layers;
};

}  // namespace sheepfold::volume
