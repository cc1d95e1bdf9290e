#pragma once

#include "control/catalog/catalog.h"

namespace sheepfold::catalog {

/// Refuses a change that these members cannot carry safely. The master asks as it orders the change, since
/// two that are safe alone may not be together.
Result<> vet(const Catalog& catalog, std::span<const Member> members, const Action& action);

/// Those that a restore writes.
unsigned copies_of(const Catalog& catalog, const Stage& stage);

}  // namespace sheepfold::catalog
