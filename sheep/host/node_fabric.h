#pragma once

#include <map>

#include "api/context.h"
#include "frontend/nvme/fabric.h"

namespace sheepfold::host {

/// Answers the NVMe target from the node's membership and catalog.
class NodeFabric final : public nvme::Fabric {
public:
    /// `portal` is where hosts reach this node.
    NodeFabric(api::Context& node, Address portal) : node_(node), portal_(portal) {}

    Task<Result<Place>> place() override;
    [[nodiscard]] Result<nvme::Host> host(const std::string& nqn) const override;
    [[nodiscard]] bool still_admits(const nvme::Host& host) const override;
    Task<std::vector<VdiId>> vdis_for(nvme::Host host, std::size_t most) override;
    [[nodiscard]] std::vector<Address> portals_for(const nvme::Host& host) const override;
    [[nodiscard]] Standing standing(VdiId vdi) const override;
    [[nodiscard]] bool serves() const override { return node_.membership.has_lease(); }
    Condition& changed() override { return node_.membership.view_changed(); }

private:
    void deal_slots();
    [[nodiscard]] const catalog::Catalog& current() const { return *node_.membership.view().catalog; }

    api::Context& node_;
    Address portal_;
    /// As of `dealt_up_to_`.
    std::map<NodeId, std::uint8_t> slots_;
    Epoch dealt_up_to_;
    unsigned next_slot_ = 0;
};

}  // namespace sheepfold::host
