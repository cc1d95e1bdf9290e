#include "mapping/endpoint.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "mapping/files.h"
#include "session.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/base/units.h"

namespace sheepfold::collie::mapping {
namespace {

constexpr std::string_view kUnixPrefix = "unix:";
constexpr unsigned kDefaultNbdPortOffset = 10809 - kDefaultPort;

bool is_of_this_host(const Address& address) {
    sockaddr_storage own{};
    const socklen_t size = address.with_port(0).to_sockaddr(own);
    const Descriptor probe(::socket(own.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    return ::bind(probe.get(), reinterpret_cast<sockaddr*>(&own), size) == 0;
}

Result<Endpoint> socket_at(std::string_view typed) {
    std::error_code error;
    std::string path = std::filesystem::absolute(typed, error);
    if (error || path.size() >= sizeof(sockaddr_un::sun_path)) {
        return fail(Code::invalid, "{} is not a socket's path of 1 to {} bytes", quoted_text(typed),
                    sizeof(sockaddr_un::sun_path) - 1);
    }
    return path;
}

}  // namespace

Result<Endpoint> parse_endpoint(std::string_view text, const Address& sheep) {
    if (text.starts_with(kUnixPrefix)) return socket_at(text.substr(kUnixPrefix.size()));
    if (text.contains(':')) return parse_address(text);
    const auto port = parse_number(text, 1, UINT16_MAX);
    if (!port) return fail(Code::invalid, "{} is neither unix:PATH nor [ADDRESS:]PORT", quoted_text(text));
    return sheep.with_port(static_cast<std::uint16_t>(*port));
}

std::string endpoint_text(const Endpoint& endpoint) {
    const auto* path = std::get_if<std::string>(&endpoint);
    return path != nullptr ? std::string(kUnixPrefix) + *path : to_string(std::get<Address>(endpoint));
}

std::vector<Endpoint> local_sockets(const Address& sheep) {
    std::vector<Endpoint> sockets;
    if (!is_of_this_host(sheep)) return sockets;
    for (const std::filesystem::path& folder : entries_of("/run/sheepfold")) {
        if (auto socket = socket_at((folder / "nbd.sock").native())) sockets.push_back(std::move(*socket));
    }
    return sockets;
}

Result<Endpoint> default_endpoint(const Address& sheep) {
    const unsigned port = sheep.port + kDefaultNbdPortOffset;
    if (port > UINT16_MAX) return fail(Code::invalid, "name the sheep's NBD socket or port with --nbd");
    return sheep.with_port(static_cast<std::uint16_t>(port));
}

}  // namespace sheepfold::collie::mapping
