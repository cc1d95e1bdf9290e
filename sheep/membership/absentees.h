#pragma once

#include <vector>

#include "catalog/catalog.h"
#include "membership/epoch_log.h"

namespace sheepfold::membership {

/// The nodes that are out and may come back with data: the leave list, and those that have lost their place
/// without being replaced, drained or declared lost.
std::vector<Member> absentees(const EpochLog& log, const catalog::Catalog& catalog);

}  // namespace sheepfold::membership
