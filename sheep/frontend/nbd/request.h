#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "frontend/nbd/handshake.h"

namespace sheepfold::nbd {

struct Request {
    std::uint16_t flags = 0;
    std::uint16_t command = 0;
    std::uint64_t cookie = 0;
    std::uint64_t offset = 0;
    std::uint32_t length = 0;

    /// None if the magic number is wrong.
    static std::optional<Request> decode(Bytes header);

    [[nodiscard]] bool has(std::uint16_t flag) const { return (flags & flag) != 0; }
};

struct Refusal {
    /// One of nbd::error.
    std::uint32_t error = 0;
    std::string_view reason;
};

/// Says why a request must not reach the volume, if so.
std::optional<Refusal> vet(const Request& request, const Export& target, std::uint64_t size);

}  // namespace sheepfold::nbd
