#pragma once

#include <vector>

#include "control/catalog/catalog.h"
#include "control/membership/epoch_log.h"

namespace sheepfold::membership {

/// The nodes that are out and may come back with data: the leave list, and those that have lost their place
/// without being replaced, drained or declared lost.
std::vector<Member> absentees(const EpochLog& log, const catalog::Catalog& catalog);

/// Whether anything has that many copies, or the next VDI will.
bool is_in_use(const Redundancy& redundancy, const catalog::Catalog& catalog);
/// Whether it is in use, and these nodes are too few for its I/O.
bool is_short_of_zones(const Redundancy& redundancy, std::span<const Member> members,
                       const catalog::Catalog& catalog);

/// Whether copies were missing in the last epoch that served before the latest, or have left since. If not,
/// whatever a member has to fetch now is merely moving.
bool is_short_of_copies(const EpochLog& log, const catalog::Catalog& catalog);

}  // namespace sheepfold::membership
