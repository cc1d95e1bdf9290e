#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "sheepfold/base/ids.h"

namespace sheepfold::catalog {

/// Some shards that opened although all of their holders of some epoch were lost. Nobody knows what those
/// wrote, so each object of the layers that could change then is lost, whether it exists or not. The first
/// write to one turns this into marks on its other blocks. In a pool of fragments, it only says where to look
/// for losses.
struct Gap {
    /// Objects with a version of this epoch or a later one have their marks.
    Epoch epoch;
    PoolId pool;
    /// Ascending.
    std::vector<std::uint16_t> buckets;
    /// With the number of blocks that each could have then.
    std::map<LayerId, std::uint64_t> layers;

    [[nodiscard]] bool covers(ShardId shard) const {
        return shard.pool == pool && std::ranges::binary_search(buckets, shard.bucket);
    }
};

}  // namespace sheepfold::catalog
