#pragma once

#include <span>

#include "sheepfold/base/buffer.h"
#include "sheepfold/cluster/storage.h"

namespace sheepfold::coding {

/// The same stretch of one fragment. The first `data` positions hold plain bytes, and the others parity.
struct Part {
    unsigned position = 0;
    std::byte* bytes = nullptr;
};

/// Fills in `wanted` from `known`, which are exactly `data` parts of different positions. Stored data depends
/// on its results, so they must never change.
void derive(ErasureCode code, std::span<const Part> known, std::span<const Part> wanted, std::size_t length);

}  // namespace sheepfold::coding
