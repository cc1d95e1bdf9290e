#pragma once

#include <vector>

#include "protocol/blocks.h"

namespace sheepfold {

struct Finding {
    BlockInfo info;
    /// None for an absent block.
    LayerId layer;
    /// In this layer or one above it. What was found is then older than what was last written.
    bool lost = false;
    /// The gateway has taken its data from fragments.
    bool decoded = false;

    bool operator==(const Finding&) const = default;
};

/// Consecutive blocks, each from the highest layer that has it so far.
struct Findings {
    std::vector<Finding> blocks;
    /// As in Blocks. Empty if only the map was asked for.
    Buffer data;

    /// From the first absent block to the last, as positions in `blocks`.
    [[nodiscard]] BlockRange gap() const;
    /// Fills in absent blocks from `lower`, which begins at position `offset`.
    void lay_under(std::uint32_t offset, Findings lower);
    [[nodiscard]] bool has_data() const;
    [[nodiscard]] bool has_loss() const;
};

}  // namespace sheepfold
