#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>

#include "frontend/nbd/bounds.h"
#include "frontend/nbd/fence.h"
#include "frontend/nbd/handshake.h"
#include "frontend/traffic.h"
#include "net/accept_policy.h"
#include "net/budget.h"
#include "volume/volume.h"

/// NBD for guests: opening.h and handshake.h negotiate an export, and transmission.h turns its requests into
/// calls of a `Volume`, which is all that this folder knows of the node.
namespace sheepfold::nbd {

/// Puts a connection under TLS, once its client has asked for that.
using StartTls = std::function<std::unique_ptr<Stream>(std::unique_ptr<Stream>)>;

/// Exports volumes over NBD. A client shakes hands on this thread, and its connection then moves to that of
/// its VDI. It spawns a task for each client, and must outlive them.
class Server {
public:
    Server(volume::Volumes& volumes, net::Budget& budget, std::size_t seats = net::kMaxSeats)
        : volumes_(volumes), budget_(budget), accept_policy_("an NBD client", seats, kHandshakePatience) {}

    /// Accepts clients until the listener is shut down. Several listeners may be served at once. With
    /// `start_tls`, the clients of this one must use TLS.
    Task<> serve(Listener& listener, StartTls start_tls = {});
    void identify_with(Identify identify) { identify_ = std::move(identify); }
    [[nodiscard]] std::size_t connections() const { return accept_policy_.connections(); }
    Task<frontend::Traffic> traffic();

private:
    Task<Result<Export>> admit(std::unique_ptr<Stream> stream, const StartTls& start_tls, Channel& channel);
    Task<> serve_client(std::unique_ptr<Stream> stream, StartTls start_tls);

    volume::Volumes& volumes_;
    net::Budget& budget_;
    Identify identify_ = [] { return Identity(); };
    /// Each of these is used on its own thread.
    std::map<Thread*, frontend::Traffic> traffic_;
    std::map<Thread*, Fence::Table> fences_;
    net::AcceptPolicy accept_policy_;
};

}  // namespace sheepfold::nbd
