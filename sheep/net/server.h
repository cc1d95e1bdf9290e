#pragma once

#include <functional>
#include <memory>

#include "net/budget.h"
#include "net/door.h"
#include "net/handler.h"
#include "sheepfold/io/channel.h"

namespace sheepfold::net {

/// Serves a sheep's port, to peers and collie alike. A peer names the node that it wants, and a client none.
class Server {
public:
    using HandlerFactory = std::function<std::unique_ptr<Handler>()>;

    /// `budget` and `seats` are for clients.
    Server(NodeId self, HandlerFactory make_handler, Budget& budget, std::size_t seats);

    Task<> serve(Listener& listener);

private:
    struct Caller {
        Door::Seat seat;
        bool is_peer = false;
    };

    Task<> converse(std::unique_ptr<Stream> stream);
    Task<Result<Caller>> greet(Channel& channel);

    NodeId self_;
    HandlerFactory make_handler_;
    Budget& budget_;
    Door door_;
};

}  // namespace sheepfold::net
