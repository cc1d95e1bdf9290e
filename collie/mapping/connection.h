#pragma once

#include <cstdint>
#include <string>

#include "mapping/endpoint.h"
#include "sheepfold/wire/client.h"

namespace sheepfold::collie::mapping {

/// What a device is attached to. None of it changes while the device lives.
struct Target {
    std::string cluster;
    std::uint64_t vdi = 0;
    /// Drawn at random. The sheep serves only the latest connection with this token.
    std::uint64_t token = 0;
    Endpoint endpoint;
};

/// An NBD connection whose handshake is over, so that the kernel can use it.
struct Connection {
    Descriptor socket;
    /// In whole sectors.
    std::uint64_t size = 0;
    std::uint16_t flags = 0;
};

/// Fences the device's earlier connection: the sheep closes that before it reads from this one.
Result<Connection> dial(const Target& target, wire::Deadline deadline);

/// Where the kernel, which speaks no TLS, can reach the sheep at that address: its socket, or else its port.
Result<Endpoint> discover_endpoint(const Address& sheep, const std::string& cluster);

}  // namespace sheepfold::collie::mapping
