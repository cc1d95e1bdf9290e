#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sheepfold/async/sync.h"
#include "sheepfold/base/address.h"
#include "sheepfold/base/ids.h"
#include "sheepfold/io/key.h"

namespace sheepfold::nvme {

/// A host that may connect.
struct Host {
    std::string nqn;
    /// The named client that has that NQN, and its key. Neither in a cluster without a key.
    std::string client;
    std::optional<Key> key;
};

/// What the target knows of the cluster, beyond its volumes. All of it is for the control thread.
class Fabric {
public:
    static constexpr unsigned kSlots = 255;

    struct Place {
        ClusterId cluster;
        /// Below kSlots. No other member has the same, so their controllers have different ids.
        std::uint8_t slot = 0;
    };

    struct Standing {
        /// None once the VDI is deleted.
        std::optional<std::uint64_t> size;
        /// This node orders its I/O at the moment, so that no other path is as fast.
        bool is_owned_here = false;
    };

    virtual ~Fabric() = default;

    /// Waits a few seconds for a cluster that does not serve.
    virtual Task<Result<Place>> place() = 0;
    /// Code::denied for a stranger.
    [[nodiscard]] virtual Result<Host> host(const std::string& nqn) const = 0;
    [[nodiscard]] virtual bool still_admits(const Host& host) const = 0;
    /// The first so many VDIs that it may see, without snapshots.
    virtual Task<std::vector<VdiId>> vdis_for(Host host, std::size_t most) = 0;
    /// Where it should connect: to this node, and to a few in other zones.
    [[nodiscard]] virtual std::vector<Address> portals_for(const Host& host) const = 0;
    [[nodiscard]] virtual Standing standing(VdiId vdi) const = 0;
    [[nodiscard]] virtual bool serves() const = 0;
    /// Wakes when any answer may have changed, other than that of `serves`.
    virtual Condition& changed() = 0;
};

}  // namespace sheepfold::nvme
