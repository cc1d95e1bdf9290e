#pragma once

#include <map>
#include <memory>

#include "volume/disk.h"
#include "volume/volume.h"

namespace sheepfold::volume {

/// How long a request about the catalog waits for a cluster that does not serve.
inline constexpr Duration kCatalogPatience = 4s;

/// Makes the cluster's VDIs available as block devices on this node.
class Gateway final : public Volumes {
public:
    /// `local` is this node's own replica.
    Gateway(membership::Cluster& cluster, Network& network, net::Handler& local);

    Task<Result<std::vector<std::string>>> names() override;
    Task<Result<std::vector<Snapshot>>> snapshots(std::string name) override;
    Task<Result<std::unique_ptr<Volume>>> open(std::string name) override;

    /// Has every change that was confirmed, on any node, before the call.
    Task<Result<std::shared_ptr<const catalog::Catalog>>> current_catalog();
    std::shared_ptr<Disk> disk(VdiId vdi);
    Task<wire::Reply> serve_hand_over(wire::Message request);
    Task<wire::Reply> serve_last_write(wire::Message request);
    /// Ends when no write is under way. For a shutdown, during which no new one begins.
    Task<> drained();
    Context& context() { return context_; }

private:
    void on_view();
    void revoke_if_dropped(const EpochRecord& record);
    [[nodiscard]] std::vector<std::pair<VdiId, std::shared_ptr<Disk>>> open_disks() const;

    Network& network_;
    net::Handler& local_;
    Context context_;
    Epoch last_served_;
    std::map<VdiId, std::weak_ptr<Disk>> disks_;
    std::size_t tidy_at_ = 0;
};

}  // namespace sheepfold::volume
