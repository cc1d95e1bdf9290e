#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "volume/volume.h"

namespace sheepfold::nbd {

/// One thing that BLOCK_STATUS can tell: where the holes are, or what has changed since a snapshot.
struct MetaContext {
    std::string name;
    /// None for base:allocation.
    VdiId since;

    [[nodiscard]] Task<Result<std::vector<volume::Extent>>> extents(volume::Volume& volume,
                                                                    std::uint64_t offset,
                                                                    std::uint64_t length,
                                                                    std::size_t most) const;
    [[nodiscard]] std::uint32_t flags_of(const volume::Extent& extent) const;
};

/// The contexts of an export that the queries name. In a listing, no query stands for all of them, and one
/// that ends after a namespace for all of that.
Task<Result<std::vector<MetaContext>>> find_contexts(volume::Volumes& volumes, std::string client,
                                                     std::string_view name,
                                                     const std::vector<std::string_view>& queries,
                                                     bool listing);

}  // namespace sheepfold::nbd
