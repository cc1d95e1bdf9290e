#pragma once

#include <filesystem>
#include <string>

namespace sheepfold {

/// Without dots, doubled slashes or one at the end, so that a disk's path compares equal however it was
/// typed.
inline std::string normal_path(const std::filesystem::path& path) {
    const std::filesystem::path normal = path.lexically_normal();
    return normal.has_filename() ? normal : normal.parent_path();
}

}  // namespace sheepfold
