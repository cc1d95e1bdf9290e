#pragma once

#include <span>

#include "control/membership/report.h"

/// Who is far slower than its peers, by the stalls in their reports. Does no I/O.
namespace sheepfold::membership {

using Reports = std::span<const Report* const>;

/// The worse of what its two ends say.
std::chrono::seconds link_stall(const Report& one, const Report& other);

/// Why `node` stands out among `present`, which include it, if it has stalled for `least` or longer.
Slowness find_slowness(const Report& node, Reports present, std::chrono::seconds least);

}  // namespace sheepfold::membership
