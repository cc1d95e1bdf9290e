#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "sheepfold/io/network.h"

/// The start of a handshake, which TLS does not cover. It reads no further than it must and keeps nothing but
/// the client's flags, so whatever was slipped in before TLS has no effect after.
namespace sheepfold::nbd {

/// Yields the client's handshake flags.
Task<Result<std::uint32_t>> greet(Stream& stream);

/// Refuses every option until the client asks for TLS, and ends once it has been told to begin.
Task<Result<>> await_starttls(Stream& stream);

struct OptionHeader {
    static Result<OptionHeader> decode(Bytes bytes);

    std::uint32_t option = 0;
    std::uint32_t length = 0;
};

std::string encode_option_reply(std::uint32_t option, std::uint32_t type, std::string_view payload);

}  // namespace sheepfold::nbd
