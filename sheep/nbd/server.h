#pragma once

#include <cstddef>
#include <memory>

#include "gateway/volume.h"
#include "sheepfold/io/network.h"

namespace sheepfold::nbd {

/// Exports volumes over NBD. It spawns a task for each client, and must outlive them.
class Server {
public:
    explicit Server(gateway::Volumes& volumes) : volumes_(volumes) {}

    /// Accepts clients until the listener is shut down. Several listeners may be served at once.
    Task<> serve(Listener& listener);
    [[nodiscard]] std::size_t connections() const { return connections_; }

private:
    Task<> serve_client(std::unique_ptr<Stream> stream);

    gateway::Volumes& volumes_;
    std::size_t connections_ = 0;
};

}  // namespace sheepfold::nbd
