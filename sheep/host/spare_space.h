#pragma once

#include <cstdint>
#include <filesystem>

/// A file in the store's directory that holds nothing but space, for when other files have taken the rest.
/// Its length is what it should hold. A failure here changes nothing, and shows in the write that follows.
namespace sheepfold::host {

/// Creates or resizes it to suit a store of that capacity.
void keep_spare_space(const std::filesystem::path& directory, std::uint64_t capacity);

/// Gives up what it takes for a table to write `bytes`, or takes its space back if there is plenty. Blocks.
void make_way_for(const std::filesystem::path& directory, std::uint64_t bytes);

}  // namespace sheepfold::host
