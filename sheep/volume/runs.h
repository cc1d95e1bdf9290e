#pragma once

#include <vector>

#include "protocol/findings.h"

/// Writing what has been read from one object into another.
namespace sheepfold::volume {

struct Run {
    BlockRange range;
    /// Empty for the filler.
    Buffer data;
    Write::Filler filler = Write::Filler::zeros;
    Write::Mark mark = Write::Mark::none;
};

/// The runs of like blocks that are present or lost, of at most `longest` blocks.
std::vector<Run> runs_of(const Findings& findings, std::uint32_t longest);

}  // namespace sheepfold::volume
