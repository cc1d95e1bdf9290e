#pragma once

#include <functional>
#include <memory>

#include "net/handler.h"
#include "sheepfold/io/channel.h"

namespace sheepfold::net {

/// Serves a sheep's port, to peers and collie alike.
class Server {
public:
    using HandlerFactory = std::function<std::unique_ptr<Handler>()>;

    Server(NodeId self, HandlerFactory make_handler) : self_(self), make_handler_(std::move(make_handler)) {}

    Task<> serve(Listener& listener);

private:
    struct Connection;

    Task<> converse(std::shared_ptr<Channel> channel);
    Task<Result<>> greet(Channel& channel) const;
    static Task<Result<>> take_requests(Connection& connection);

    NodeId self_;
    HandlerFactory make_handler_;
    std::size_t connections_ = 0;
};

}  // namespace sheepfold::net
