#pragma once

#include <filesystem>

#include "sheepfold/io/descriptor.h"
#include "sheepfold/io/event_loop.h"
#include "sheepfold/io/network.h"

namespace sheepfold {

class UringNetwork final : public Network {
public:
    /// Link-local addresses, which come from peers without a scope, are dialled through `scope`.
    explicit UringNetwork(EventLoop& loop, std::uint32_t scope = 0) : loop_(loop), scope_(scope) {}

    Task<Result<std::unique_ptr<Listener>>> listen(Address address) override;
    Task<Result<std::unique_ptr<Stream>>> connect(Address address) override;
    /// Replaces a socket file that nobody listens on, and no other kind of file.
    Task<Result<std::unique_ptr<Listener>>> listen_unix(std::filesystem::path path);

private:
    EventLoop& loop_;
    std::uint32_t scope_;
};

/// The non-blocking socket that `UringNetwork::listen` would use, for a library that accepts by itself.
Task<Result<Descriptor>> listening_socket(Address address);

}  // namespace sheepfold
