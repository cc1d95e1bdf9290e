#pragma once

#include <map>
#include <memory>

#include "volume/meter.h"
#include "volume/shared_vdi.h"
#include "volume/volume.h"

/// A VDI as a block device. A front end opens a `Volume` on the VDI's thread, whose `Gateway` has one
/// `SharedVdi` for all its clients. That orders overlapping requests, has `Ownership` get the VDI for this
/// node, reads through the `Chain` of layers, and sends writes to all holders through the `Writer`. The
/// housekeeper merges layers, and the encoder turns copies into fragments.
namespace sheepfold::volume {

/// Does the I/O of the VDIs that fall to one data thread.
class Gateway {
public:
    /// `local` reaches this node's own disks.
    Gateway(membership::Cluster& cluster, Network& network, net::Handler& local, std::uint64_t memory_bytes);

    /// Runs for as long as the node.
    Task<> watch_links() { return peers_.watch_for_stalls(); }
    /// Has every change that was confirmed, on any node, before the call.
    Task<Result<std::shared_ptr<const catalog::Catalog>>> current_catalog();
    std::shared_ptr<SharedVdi> shared(VdiId vdi);
    Task<Result<Throttle::Debt>> hand_over(catalog::Claim claim, NodeId to);
    /// Ends when no write is under way. For a shutdown, during which no new one begins.
    Task<> drained();
    Context& context() { return context_; }

    /// It lasts until the VDI is deleted or, once nobody holds it, until there are too many.
    std::shared_ptr<Meter> meter(VdiId vdi);
    [[nodiscard]] const std::map<VdiId, std::shared_ptr<Meter>>& meters() const { return meters_; }
    /// Of all its VDIs together.
    History& history() { return history_; }

private:
    static constexpr std::size_t kIdleMeters = 16384;

    void on_view();
    void revoke_if_forced(const EpochRecord& record);
    void revoke_if_dropped(const EpochRecord& record);
    [[nodiscard]] std::vector<std::pair<VdiId, std::shared_ptr<SharedVdi>>> open_vdis() const;

    void follow_vdis(const catalog::Catalog& catalog);

    net::Peers peers_;
    Memory memory_;
    decltype(catalog::Catalog::vdis) vdis_seen_;
    Context context_;
    Epoch last_served_;
    std::uint64_t forced_recoveries_ = 0;
    std::map<VdiId, std::weak_ptr<SharedVdi>> open_;
    std::size_t tidy_at_ = 0;
    std::map<VdiId, std::shared_ptr<Meter>> meters_;
    std::size_t tidy_meters_at_ = kIdleMeters;
    History history_;
};

}  // namespace sheepfold::volume
