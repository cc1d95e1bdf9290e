#pragma once

#include <cstdint>
#include <string_view>

#include "sheepfold/base/ids.h"

namespace sheepfold {

/// What all nodes of a cluster understand. A new kind of change, message or replicated state is used only
/// once `cluster upgrade` has raised the cluster to the level that brings it.
using Level = Strong<struct LevelTag, std::uint32_t>;

inline constexpr Level kLevel1{1};
/// Lost blocks, several disks a node, the catalog by rows, locks, clients, the trash and the log.
inline constexpr Level kLevel2{2};
inline constexpr Level kHighestLevel = kLevel2;

/// Its sheep name neither their version nor their level.
inline constexpr std::string_view kFirstVersion = "0.1.0";

}  // namespace sheepfold
