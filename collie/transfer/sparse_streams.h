#pragma once

#include <cstdint>

#include "sheepfold/base/error.h"

/// Holes in the standard streams, where those are regular files.
namespace sheepfold::collie {

/// Moves stdin past a hole that it is at, by at most `limit` bytes, and returns by how many.
std::uint64_t skip_input_hole(std::uint64_t limit);

class SparseOutput {
public:
    SparseOutput();

    [[nodiscard]] Result<> write_zeros(std::uint64_t count) const;
    /// A hole at the end takes effect only with this.
    [[nodiscard]] Result<> finish() const;

private:
    /// Only past the end of a file does what is skipped read as zeros.
    bool may_skip_ = false;
};

}  // namespace sheepfold::collie
