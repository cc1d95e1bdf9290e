#pragma once

#include <functional>
#include <memory>

#include "control/catalog/catalog.h"
#include "control/membership/epoch_log.h"
#include "sheepfold/async/sync.h"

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

/// How long a request about the catalog waits for a cluster that does not serve.
inline constexpr Duration kCatalogPatience = 4s;

class ViewSource {
public:
    virtual ~ViewSource() = default;

    [[nodiscard]] virtual const View& view() const = 0;
    /// Whether no later epoch can have begun to serve yet.
    [[nodiscard]] virtual bool has_lease() const = 0;
    /// Has every change that was confirmed, on any node, before the call. `changed` wakes with each new view.
    Task<Result<std::shared_ptr<const catalog::Catalog>>> current_catalog(Condition& changed) const;
};

/// What one part of a node's storage has to tell the master and the operator.
struct Needs {
    /// The absent nodes, and those with an absent disk, whose data it waits for in that epoch.
    Epoch epoch;
    NodeSet awaited;
    bool rebuilding = false;
    /// Ascending. It asks for an epoch in which this node does not hold these, as far as they can spare it.
    std::vector<ShardId> excused;

    bool operator==(const Needs&) const = default;
};

/// Membership and the catalog, as one data thread sees them.
class Cluster : public ViewSource {
public:
    /// Only its identity and address are kept up to date.

    [[nodiscard]] virtual const Member& self() const = 0;
    [[nodiscard]] virtual const EpochLog& log() const = 0;
    /// `observer` runs whenever the view has changed or a lease was regained, before any message that rests
    /// on the change is sent. It must not call back into this object.
    virtual void subscribe(std::function<void()> observer) = 0;

    /// Ends when the change shows in the view, or has been turned down. Code::unavailable at the deadline,
    /// after which it may still take effect.
    virtual Task<Result<>> change(catalog::Order order, Instant deadline) = 0;
    /// Stops serving `epoch`, on this thread at once, which leads to another.
    virtual void end_epoch(Epoch epoch) = 0;
    /// A peer that keeps these calls waiting comes under suspicion of being slow.
    virtual void watch(const net::Peers& calls) = 0;
    /// Replaces what that part has said before.
    virtual void report(std::size_t part, Needs needs) = 0;
};

}  // namespace sheepfold::membership
