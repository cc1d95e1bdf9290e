#pragma once

#include "base/tally.h"

namespace sheepfold::frontend {

/// What the clients of one server have asked for since it started. A request is timed from its last byte to
/// its reply.
struct Traffic {
    Tally reads;
    Tally writes;
    /// Trims too.
    Tally zeroings;
    std::uint64_t errors = 0;
    std::size_t connections = 0;

    void operator+=(const Traffic& other) {
        reads += other.reads;
        writes += other.writes;
        zeroings += other.zeroings;
        errors += other.errors;
    }
};

}  // namespace sheepfold::frontend
