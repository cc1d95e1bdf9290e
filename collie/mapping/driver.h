#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "mapping/device.h"
#include "sheepfold/io/descriptor.h"

namespace sheepfold::collie::mapping {

/// The kernel's NBD driver, spoken to over generic netlink. `backend` labels a device, and the kernel refuses
/// a change under any other label.
class Driver {
public:
    /// Makes the kernel load the module.
    static Result<Driver> open();

    /// Takes a free device. The kernel keeps its own reference to the socket.
    Result<Device> connect(const std::string& backend, int socket, std::uint64_t size, std::uint16_t flags);
    /// The kernel takes the socket only if it has seen the end of its own, and does not say whether it did.
    /// Code::missing if the device has been disconnected.
    Result<> offer(Device device, const std::string& backend, int socket);
    /// Waits for all requests in flight, and no socket can be offered meanwhile.
    Result<> resize(Device device, const std::string& backend, std::uint64_t size);
    Result<> disconnect(Device device);

private:
    Driver(Descriptor socket, std::uint16_t family) : socket_(std::move(socket)), family_(family) {}

    Descriptor socket_;
    std::uint16_t family_;
};

}  // namespace sheepfold::collie::mapping
