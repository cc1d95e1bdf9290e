#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "storage/store/extents.h"

namespace sheepfold::store {

/// Few reads that cover the data of some blocks, wherever those lie. Does no I/O.
struct ReadPlan {
    struct Read {
        Place from;
        std::uint32_t blocks = 0;
        /// Of `order`.
        std::size_t first = 0;
        std::size_t end = 0;
        /// Its blocks are just the wanted ones, in their order, so it can go straight into place.
        bool is_direct = true;
    };

    explicit ReadPlan(std::span<const Entry> entries);

    /// The positions of the entries that have data, by their places.
    std::vector<std::uint32_t> order;
    std::vector<Read> reads;
};

}  // namespace sheepfold::store
