#pragma once

#include <functional>
#include <memory>

#include "net/door.h"
#include "net/handler.h"
#include "sheepfold/io/channel.h"

namespace sheepfold::net {

/// Serves a sheep's port, to peers and collie alike.
class Server {
public:
    using HandlerFactory = std::function<std::unique_ptr<Handler>()>;

    Server(NodeId self, HandlerFactory make_handler);

    Task<> serve(Listener& listener);

private:
    struct Connection;

    Task<> converse(std::unique_ptr<Stream> stream);
    Task<Result<>> greet(Channel& channel) const;
    static Task<Result<>> take_requests(Connection& connection);

    NodeId self_;
    HandlerFactory make_handler_;
    Door door_;
};

}  // namespace sheepfold::net
