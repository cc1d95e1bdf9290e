#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "control/group/group.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/cluster/level.h"
#include "sheepfold/io/network.h"
#include "sheepfold/io/random.h"
#include "storage/disks/folders.h"
#include "volume/volume.h"

/// Wires the parts of a sheep together on the seams of `Platform`: a control thread with membership and the
/// management service, and data threads with a gateway, a shard router and some disks each.
namespace sheepfold {

namespace api {
struct Context;
class Keys;
}  // namespace api

/// All that a node touches outside its memory: the host's, or the simulator's.
struct Platform {
    Network& network;
    /// Already listening on the node's port.
    Listener& listener;
    Random& random;
    group::Group& group;
    /// Identity, epoch log, votes, catalog and the roster of disks.
    KeyValue& epochs;
    disks::Folders& folders;
    /// Starts a data thread. The node itself is made and called on the control thread.
    std::function<Result<Thread*>()> start_thread;
    /// Null without a key.
    api::Keys* keys = nullptr;
};

struct NodeConfig {
    /// Where peers reach this node.
    Address address;
    Zone zone;
    /// For listings. Either may be empty.
    std::string zone_name;
    std::string host_name;
    /// Where hosts reach its NVMe target.
    std::optional<Address> nvme_portal;
    /// The real path of its own directory.
    std::string directory;
    /// The most that the directory may take while it is a disk.
    std::uint64_t capacity = 0;
    /// The same, if the cluster turns out to be held in memory.
    std::uint64_t memory_capacity = kGiB;
    std::vector<disks::NamedDisk> disks;
    /// Data threads. 0 stands for one a disk, up to `cores`.
    unsigned threads = 0;
    unsigned cores = 1;
    /// Stores no objects.
    bool gateway = false;
    /// How many connections of collie it takes at once.
    std::size_t collie_seats = 1024;
    /// Hash buckets of a cluster that is formatted through this node.
    std::uint16_t buckets = kBuckets;
    /// The highest that it runs.
    Level level = kHighestLevel;
    std::string version;
    /// Memory for the index of all disks, and for what the gateways remember of it. None suits the disks'
    /// sizes.
    std::optional<std::uint64_t> cache_bytes;
};

/// One sheep, with its parts wired together. Its tasks run until the process ends, so it is destroyed only
/// after they are.
class Node {
public:
    virtual ~Node() = default;

    /// Opens the disks and meets the nodes present. Fails if either refuses this node.
    virtual Task<Result<>> start() = 0;
    /// Valid after a successful start.
    virtual volume::Volumes& volumes() = 0;
    /// For the calls of api/management.h. Valid after a successful start.
    virtual api::Context& management() = 0;
    /// The memory that the clients of the control thread share.
    virtual net::Budget& budget() = 0;
    /// Begins a clean leave, which ends within a few seconds.
    virtual void leave() = 0;
    /// Ends when the node has left, or says why it had to stop. It no longer serves by then.
    virtual Task<Result<>> stopped() = 0;
};

std::unique_ptr<Node> make_node(Platform platform, NodeConfig config);

}  // namespace sheepfold
