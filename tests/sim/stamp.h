#pragma once

#include <cstdint>
#include <cstring>
#include <optional>

#include "sheepfold/base/buffer.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::sim {

/// Test data: a block repeats the number of the write that made it. Zero stands for zeros.
using Stamp = std::uint64_t;

inline Buffer stamped(Stamp stamp, std::size_t blocks) {
    Buffer data(blocks * kBlockBytes);
    std::memcpy(data.data(), &stamp, sizeof stamp);
    for (std::size_t done = sizeof stamp; done < data.size(); done *= 2) {
        std::memcpy(data.data() + done, data.data(), std::min(done, data.size() - done));
    }
    return data;
}

/// None if no single write made these bytes.
inline std::optional<Stamp> stamp_of(Bytes bytes) {
    Stamp stamp = 0;
    std::memcpy(&stamp, bytes.data(), sizeof stamp);
    if (std::memcmp(bytes.data(), bytes.data() + sizeof stamp, bytes.size() - sizeof stamp) != 0) return {};
    return stamp;
}

}  // namespace sheepfold::sim
