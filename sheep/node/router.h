#pragma once

#include <memory>

#include "api/context.h"
#include "net/handler.h"

namespace sheepfold {

/// For a connection on a data thread: passes each request to the part of the node that serves it.
std::unique_ptr<net::Handler> make_data_router(net::Handler& storage, const volume::Gateways& gateways);

/// The same on the control thread. What is meant for a data thread goes on to that of `storage`.
std::unique_ptr<net::Handler> make_control_router(api::Context& parts, Thread& thread, net::Handler& storage,
                                                  const net::Origin& origin);

}  // namespace sheepfold
