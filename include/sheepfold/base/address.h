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

    /// `host` is a name, or an IPv4 or IPv6 address with or without brackets. May block on DNS.
    static Result<Address> resolve(std::string_view host, std::uint16_t port);
    static Address loopback(std::uint16_t port);

    [[nodiscard]] bool is_ipv4() const;
    [[nodiscard]] bool is_loopback() const;
    [[nodiscard]] bool is_wildcard() const;
    /// Returns how many bytes of `out` are in use.
    unsigned to_sockaddr(sockaddr_storage& out) const;

    auto operator<=>(const Address&) const = default;
};

/// "127.0.0.1:7000" or "[::1]:7000".
std::string to_string(const Address& address);

}  // namespace sheepfold
