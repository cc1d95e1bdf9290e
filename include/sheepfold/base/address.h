#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "sheepfold/base/error.h"

struct sockaddr_storage;

namespace sheepfold {

/// An IP address and a TCP port, ordered numerically.
struct Address {
    /// IPv4 is held in its IPv6-mapped form.
    std::array<std::uint8_t, 16> ip{};
    std::uint16_t port = 0;
    /// The interface of a link-local address. Its number means nothing on another host, so it is never sent.
    std::uint32_t scope = 0;

    /// `host` is a name, or an IPv4 or IPv6 address with or without brackets. May block on DNS.
    static Result<Address> resolve(std::string_view host, std::uint16_t port);
    static Address loopback(std::uint16_t port);

    [[nodiscard]] bool is_ipv4() const;
    [[nodiscard]] bool is_loopback() const;
    [[nodiscard]] bool is_wildcard() const;
    /// An IPv6 address that is of no use without a scope.
    [[nodiscard]] bool is_link_local() const;
    [[nodiscard]] Address with_port(std::uint16_t other) const {
        return {.ip = ip, .port = other, .scope = scope};
    }
    /// Only a link-local address takes the scope. With 0, this is the address as other hosts know it.
    [[nodiscard]] Address with_scope(std::uint32_t other) const;
    /// Returns how many bytes of `out` are in use.
    unsigned to_sockaddr(sockaddr_storage& out) const;

    auto operator<=>(const Address&) const = default;
};

/// "127.0.0.1:7000", "[::1]:7000" or "[fe80::1%eth0]:7000".
std::string to_string(const Address& address);

}  // namespace sheepfold
