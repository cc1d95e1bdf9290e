#pragma once

#include <memory>

#include "api/context.h"

namespace sheepfold {

/// Hands each request of one connection to the part of the node that serves it.
std::unique_ptr<net::Handler> make_router(api::Context& parts);

}  // namespace sheepfold
