#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mapping/driver.h"
#include "mapping/records.h"

/// Gives a VDI a device, and takes it away.
namespace sheepfold::collie::mapping {

struct Wish {
    std::string cluster;
    std::uint64_t vdi = 0;
    std::string name;
    std::string tag;
    Address sheep;
    /// None to look for it.
    std::optional<Endpoint> endpoint;
};

struct Attachment {
    Mapping mapping;
    /// None if the VDI was mapped already.
    std::optional<Connection> connection;
    /// None if the device has a mapper.
    Descriptor seat;
    std::vector<std::string> warnings;
};

/// A VDI that has a device keeps it.
Result<Attachment> attach(Driver& driver, const Wish& wish, wire::Deadline deadline);
/// Without `force`, it refuses a device that is in use. The mapper then ends by itself.
Result<> detach(Driver& driver, const Mapping& mapping, bool force);

}  // namespace sheepfold::collie::mapping
