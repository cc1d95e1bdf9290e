#pragma once

#include "volume/gateway.h"

namespace sheepfold::volume {

struct MapRequest {
    VdiId vdi;
    /// Given a snapshot, a hole is what is the same in that.
    VdiId since;
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    std::size_t most_extents = 0;
};

/// The extents from the start of a range on, at a cost that follows what they cover and not the range.
Task<Result<std::vector<Extent>>> map_range(Gateway& gateway, const Client& client, MapRequest request);

}  // namespace sheepfold::volume
