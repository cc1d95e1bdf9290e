#pragma once

#include <span>

#include "gateway/route.h"
#include "store/findings.h"

namespace sheepfold::gateway {

/// Blocks of the same object in each of some layers.
struct Lookup {
    std::uint32_t index = 0;
    store::BlockRange range;
    /// Otherwise only the map is wanted.
    bool with_data = true;
};

/// Takes each block from the first of `layers` that has it, through one holder where that is enough: the
/// local one if there is one. Data is verified; a bad block is taken from another copy and its holder told to
/// mend it. Code::corrupt if no holder has a good copy and none is away, Code::missing if a layer is gone,
/// and otherwise Code::retry.
Task<Result<store::Findings>> look_up(RoutePointer route, std::span<const catalog::Layer> layers,
                                      Lookup lookup);

/// The objects that exist in any of `layers`, ascending.
Task<Result<std::vector<std::uint32_t>>> list_objects(RoutePointer route,
                                                      std::span<const catalog::Layer> layers);

}  // namespace sheepfold::gateway
