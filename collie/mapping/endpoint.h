#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sheepfold/base/address.h"

namespace sheepfold::collie::mapping {

/// Where a sheep serves NBD: a TCP port, or the absolute path of a Unix socket.
using Endpoint = std::variant<Address, std::string>;

/// Reads "unix:PATH" or "[ADDRESS:]PORT". A port alone is on the host of `sheep`.
Result<Endpoint> parse_endpoint(std::string_view text, const Address& sheep = {});
std::string endpoint_text(const Endpoint& endpoint);

/// For a sheep on this host, the sockets in the folders of the systemd unit. They may be those of other
/// sheep.
std::vector<Endpoint> local_sockets(const Address& sheep);
/// That of a sheep without --nbd.
Result<Endpoint> default_endpoint(const Address& sheep);

}  // namespace sheepfold::collie::mapping
