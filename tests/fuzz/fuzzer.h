#pragma once

#include <cstddef>
#include <cstdint>

#include "sheepfold/base/codec.h"
#include "sheepfold/base/invariant.h"

namespace sheepfold::fuzz {

/// Each target defines this. A finding is a crash, a failed invariant, a leak or a hang.
void try_input(Decoder input);

/// Bytes that follow their length, or what is left of them.
inline std::string_view take_piece(Decoder& input) {
    const std::size_t length = input.get<std::uint16_t>() % 1024;
    return input.raw(std::min(length, input.remaining()));
}

}  // namespace sheepfold::fuzz

// libFuzzer's entry. Each target is one source file.
// NOLINTNEXTLINE(readability-identifier-naming, misc-definitions-in-headers)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    sheepfold::fuzz::try_input(sheepfold::Decoder(std::as_bytes(std::span(data, size))));
    return 0;
}
