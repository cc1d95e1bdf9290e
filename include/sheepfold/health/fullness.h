#pragma once

#include <cstdint>

#include "sheepfold/base/limits.h"

namespace sheepfold::health {

struct Fullness {
    /// The numbers are sent.
    enum class Degree : std::uint8_t { roomy = 0, nearly_full = 1, full = 2 };

    Degree degree = Degree::roomy;
    /// Its file system leaves it less than its size.
    bool by_file_system = false;

    bool operator==(const Fullness&) const = default;
};

/// In bytes.
struct Space {
    std::uint64_t size = 0;
    /// As much of `size` as its file system has room for.
    std::uint64_t usable = 0;
    std::uint64_t used = 0;
    /// What guests may still write.
    std::uint64_t room = 0;
};

constexpr Fullness fullness_of(const Space& space) {
    if (space.size == 0 || (space.room >= kObjectBytes && 4 * space.room >= space.used)) return {};
    return {.degree = space.room < kObjectBytes ? Fullness::Degree::full : Fullness::Degree::nearly_full,
            .by_file_system = space.usable < space.size};
}

}  // namespace sheepfold::health
