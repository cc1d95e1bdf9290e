#pragma once

#include <memory>

#include "frontend/nbd/handshake.h"
#include "frontend/traffic.h"

namespace sheepfold::nbd {

/// Serves requests until the connection ends and the last of them has left the volume. Fails only if the
/// client broke the protocol.
Task<Result<>> transmit(std::shared_ptr<Channel> channel, net::Account& account, const Export& target,
                        volume::Volume& volume, frontend::Traffic& traffic);

}  // namespace sheepfold::nbd
