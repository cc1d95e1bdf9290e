#pragma once

#include <functional>
#include <memory>

#include "net/accept_policy.h"
#include "net/budget.h"
#include "net/handler.h"
#include "sheepfold/async/thread.h"
#include "sheepfold/io/channel.h"

/// Connections between sheep, and from collie. `Peers` keeps a `Link` to each node that a thread calls; the
/// `Server` passes the calls that arrive to a `Handler`. `AcceptPolicy` bounds the callers, and `Budget`
/// their memory.
namespace sheepfold::net {

/// Serves a sheep's port, to peers and collie alike. A peer names the node that it wants, and a client none.
class Server {
public:
    /// Where a connection is served. `make_handler` is called on that thread.
    struct Station {
        Thread* thread = nullptr;
        std::function<std::unique_ptr<Handler>(const Origin&)> make_handler;
    };

    /// The first station is on this thread, and takes clients, and what peers say about the cluster. A peer's
    /// connection that begins with anything else moves to one of the others. `budget` and `seats` are for
    /// clients.
    Server(NodeId self, std::vector<Station> stations, Budget& budget, std::size_t seats);

    Task<> serve(Listener& listener);

private:
    struct Caller {
        AcceptPolicy::Seat seat;
        bool is_peer = false;
    };

    Task<> converse(std::unique_ptr<Stream> stream);
    Task<Result<Caller>> greet(Channel& channel, const Stream& stream);
    Task<Error> exchange(Channel& channel, bool is_peer, const Origin& origin);

    NodeId self_;
    std::vector<Station> stations_;
    std::size_t moved_ = 0;
    Budget& budget_;
    AcceptPolicy accept_policy_;
};

}  // namespace sheepfold::net
