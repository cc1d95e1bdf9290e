#pragma once

#include <functional>
#include <memory>

#include "control/catalog/catalog.h"
#include "control/membership/epoch_log.h"
#include "sheepfold/async/task.h"

namespace sheepfold::net {
class Peers;
}

namespace sheepfold::membership {

/// What the data path may rely on at one moment.
struct View {
    /// The record that this node serves; null between FLUSH and RESUME.
    RecordPointer serving;
    std::shared_ptr<const catalog::Catalog> catalog;
    /// No change is on its way that other members may already have acted on.
    bool catalog_is_current = false;
    /// The cluster is shutting down, so clients' requests are no longer taken.
    bool draining = false;

    bool operator==(const View&) const = default;
};

/// Membership and the catalog, as the data path sees them.
class Cluster {
public:
    virtual ~Cluster() = default;

    [[nodiscard]] virtual const Member& self() const = 0;
    [[nodiscard]] virtual const EpochLog& log() const = 0;
    [[nodiscard]] virtual const View& view() const = 0;
    /// Whether no later epoch can have begun to serve yet.
    [[nodiscard]] virtual bool has_lease() const = 0;
    /// `observer` runs whenever the view has changed or a lease was regained, before any message that rests
    /// on the change is sent. It must not call back into this object.
    virtual void subscribe(std::function<void()> observer) = 0;

    /// Ends when the change shows in the view, or has been turned down. Code::unavailable at the deadline,
    /// after which it may still take effect.
    virtual Task<Result<>> change(catalog::Action action, Instant deadline) = 0;
    /// Stops serving `epoch` at once, which leads to another.
    virtual void end_epoch(Epoch epoch) = 0;
    /// For as long as `calls` lives, a peer that keeps them waiting comes under suspicion of being slow.
    virtual void watch(net::Peers& calls) = 0;
    /// Names the absent nodes whose data this node waits for in the current epoch.
    virtual void set_awaited(NodeSet nodes) = 0;
    virtual void set_rebuilding(bool rebuilding) = 0;
    /// Asks for an epoch in which this node does not hold these shards, as far as they can spare it.
    virtual void set_excused(std::vector<ShardId> shards) = 0;
};

}  // namespace sheepfold::membership
