#pragma once

#include <memory>

#include "net/handler.h"

namespace sheepfold::api {

struct Context;

/// Serves one connection from collie, which may have one VDI open.
std::unique_ptr<net::Handler> make_session(Context& context, const net::Origin& origin);

}  // namespace sheepfold::api
