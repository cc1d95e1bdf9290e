#pragma once

#include "frontend/nvme/controller.h"
#include "net/accept_policy.h"

/// NVMe over TCP for hosts: link.h frames PDUs, controller.h serves a host's admin queue, and io_queue.h
/// turns its other commands into calls of a `Volume`.
namespace sheepfold::nvme {

/// Exports each VDI as a subsystem. A queue connects and authenticates on this thread, and an I/O queue then
/// moves to that of its VDI. It spawns a task for each connection, and must outlive them.
class Server {
public:
    Server(volume::Volumes& volumes, Fabric& fabric, Random& random, std::size_t seats = net::kMaxSeats)
        : volumes_(volumes),
          fabric_(fabric),
          random_(random),
          accept_policy_("an NVMe host", seats, kHandshakePatience) {}

    /// Accepts hosts until the listener is shut down.
    Task<> serve(Listener& listener);
    [[nodiscard]] std::size_t connections() const { return accept_policy_.connections(); }

private:
    struct Caller;

    Task<> serve_caller(std::unique_ptr<Stream> stream);
    Task<Result<>> admit(Caller& caller);
    /// An error ends the connection without an answer, and the host tries again.
    Task<Result<Completion>> connect(Caller& caller, const Command& command);
    Completion make_controller(Caller& caller, Controller::Terms terms, std::uint8_t slot);
    Task<Result<>> serve_io(Caller& caller);

    volume::Volumes& volumes_;
    Fabric& fabric_;
    Random& random_;
    net::AcceptPolicy accept_policy_;
    std::map<std::pair<VdiId, std::uint16_t>, std::shared_ptr<Controller>> controllers_;
    std::uint64_t controllers_made_ = 0;
};

}  // namespace sheepfold::nvme
