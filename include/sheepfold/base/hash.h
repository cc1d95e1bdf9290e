#pragma once

#include <cstdint>
#include <string_view>

namespace sheepfold {

/// XXH3, 64 bits. Stored formats and placement depend on its exact values.
std::uint64_t hash_bytes(std::string_view bytes, std::uint64_t seed = 0);

/// Scrambles all 64 bits, one to one.
constexpr std::uint64_t mix(std::uint64_t value) {
    value = (value ^ (value >> 30U)) * 0xbf58476d1ce4e5b9ULL;
    value = (value ^ (value >> 27U)) * 0x94d049bb133111ebULL;
    return value ^ (value >> 31U);
}

}  // namespace sheepfold
