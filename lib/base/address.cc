#include "sheepfold/base/address.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "sheepfold/base/units.h"

namespace sheepfold {
namespace {

constexpr std::array<std::uint8_t, 12> kMappedPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr std::size_t kIpv4Offset = kMappedPrefix.size();

Address from_ipv4(in_addr ip, std::uint16_t port) {
    Address address{.port = port};
    std::ranges::copy(kMappedPrefix, address.ip.begin());
    std::memcpy(&address.ip[kIpv4Offset], &ip, sizeof ip);
    return address;
}

}  // namespace

Result<Address> Address::resolve(std::string_view host, std::uint16_t port) {
    if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
    addrinfo hints{};
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(std::string(host).c_str(), nullptr, &hints, &found); error != 0) {
        return fail(Code::invalid, "{} is not an address or a known host name: {}", quoted_text(host),
                    gai_strerror(error));
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
    // IPv4 comes first so that "localhost" means the address that a sheep listens on by default.
    for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
        if (entry->ai_family == AF_INET) {
            return from_ipv4(reinterpret_cast<const sockaddr_in*>(entry->ai_addr)->sin_addr, port);
        }
    }
    Address address{.port = port};
    const auto* v6 = reinterpret_cast<const sockaddr_in6*>(found->ai_addr);
    std::memcpy(address.ip.data(), &v6->sin6_addr, address.ip.size());
    return address.with_scope(v6->sin6_scope_id);
}

Address Address::loopback(std::uint16_t port) {
    return from_ipv4({htonl(INADDR_LOOPBACK)}, port);
}

bool Address::is_ipv4() const {
    return std::equal(kMappedPrefix.begin(), kMappedPrefix.end(), ip.begin());
}

bool Address::is_loopback() const {
    if (is_ipv4()) return ip[kIpv4Offset] == IN_LOOPBACKNET;
    return std::memcmp(ip.data(), &in6addr_loopback, ip.size()) == 0;
}

bool Address::is_wildcard() const {
    return ip == Address{}.ip || ip == from_ipv4({INADDR_ANY}, 0).ip;
}

bool Address::is_link_local() const {
    return ip[0] == 0xfe && (ip[1] & 0xc0U) == 0x80;
}

Address Address::with_scope(std::uint32_t other) const {
    return {.ip = ip, .port = port, .scope = is_link_local() ? other : 0};
}

unsigned Address::to_sockaddr(sockaddr_storage& out) const {
    out = {};
    if (is_ipv4()) {
        auto& v4 = reinterpret_cast<sockaddr_in&>(out);
        v4.sin_family = AF_INET;
        v4.sin_port = htons(port);
        std::memcpy(&v4.sin_addr, &ip[kIpv4Offset], sizeof v4.sin_addr);
        return sizeof v4;
    }
    auto& v6 = reinterpret_cast<sockaddr_in6&>(out);
    v6.sin6_family = AF_INET6;
    v6.sin6_port = htons(port);
    v6.sin6_scope_id = scope;
    std::memcpy(&v6.sin6_addr, ip.data(), ip.size());
    return sizeof v6;
}

std::string to_string(const Address& address) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (address.is_ipv4()) {
        inet_ntop(AF_INET, &address.ip[kIpv4Offset], text.data(), text.size());
        return fmt::format("{}:{}", text.data(), address.port);
    }
    inet_ntop(AF_INET6, address.ip.data(), text.data(), text.size());
    if (address.scope == 0) return fmt::format("[{}]:{}", text.data(), address.port);
    std::array<char, IF_NAMESIZE> name{};
    const bool named = if_indextoname(address.scope, name.data()) != nullptr;
    return fmt::format("[{}%{}]:{}", text.data(), named ? name.data() : std::to_string(address.scope),
                       address.port);
}

}  // namespace sheepfold
