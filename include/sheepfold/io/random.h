#pragma once

#include <cstdint>

#include "sheepfold/base/ids.h"

namespace sheepfold {

/// The seam for randomness.
class Random {
public:
    virtual ~Random() = default;
    virtual std::uint64_t next() = 0;

    /// A version 4 UUID.
    Uuid uuid() {
        const std::uint64_t high = (next() & ~0xf000ULL) | 0x4000ULL;
        return {.high = high, .low = next() >> 2U | 1ULL << 63U};
    }
};

/// Draws from the operating system.
class SystemRandom final : public Random {
public:
    std::uint64_t next() override;
};

}  // namespace sheepfold
