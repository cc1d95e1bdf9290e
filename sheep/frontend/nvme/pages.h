#pragma once

#include <span>

#include "frontend/nvme/fabric.h"

/// The structures that Identify and Get Log Page return.
namespace sheepfold::nvme {

/// A VDI, with one namespace, or without one the discovery service.
struct Subsystem {
    ClusterId cluster;
    VdiId vdi;

    [[nodiscard]] std::string nqn() const;
};

std::string describe_controller(const Subsystem& subsystem, std::uint16_t controller);
std::string describe_namespace(const Subsystem& subsystem, std::uint64_t size, bool read_only);
std::string list_namespace_names(const Subsystem& subsystem);

/// The log of asymmetric namespace access (ANA), which says whether this is the best path.
std::string describe_access(bool is_best, std::uint64_t changes, bool with_namespaces);

/// The discovery log has an entry for each VDI on each portal, so it is only made in parts.
struct DiscoveryLog {
    ClusterId cluster;
    std::vector<VdiId> vdis;
    std::vector<Address> portals;

    [[nodiscard]] std::string part(std::uint64_t offset, std::size_t length) const;
};

}  // namespace sheepfold::nvme
