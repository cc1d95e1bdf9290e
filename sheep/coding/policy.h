#pragma once

#include <cstdint>

#include "protocol/findings.h"
#include "sheepfold/cluster/storage.h"

/// When an object is worth encoding. Does no I/O.
namespace sheepfold::coding {

/// A hot object is still being written to.
enum class Heat : std::uint8_t { hot, cold };

/// A hot object is looked at again after so many blocks have been written or trimmed.
inline constexpr std::uint32_t kBlocksBetweenLooks = kBlocksPerObject / 2;

/// What the map of an object shows, in blocks.
struct Census {
    std::uint32_t copied = 0;
    std::uint32_t coded = 0;
    /// Of the generation that those refer to.
    std::uint32_t rows = 0;

    static Census of(const Findings& map);
};

enum class Verdict : std::uint8_t {
    keep,
    /// All of its data goes into a new generation.
    encode,
    /// So little is left that copies take less than fragments.
    copy,
};

Verdict judge(ErasureCode code, const Census& census, Heat heat);

}  // namespace sheepfold::coding
