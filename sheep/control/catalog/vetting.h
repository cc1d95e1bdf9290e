#pragma once

#include <span>

#include "control/catalog/catalog.h"

namespace sheepfold::catalog {

/// Whether these members can carry what an order asks of them. Only the master can tell, since two orders
/// that are safe alone may not be together.
Result<> vet(const Catalog& catalog, std::span<const Member> members, const Action& action);
/// Whether every pool keeps its zones when the members `before` become those `after`, without `what`.
Result<> vet_loss(const Catalog& catalog, std::vector<Member> before, std::vector<Member> after,
                  std::string_view what);
/// Whether there is a zone for each fragment, and for each copy that refers to them.
Result<> vet_code(std::span<const Member> members, const Layout& layout);

/// That of the snapshot, or else the cluster's default.
Scheme base_scheme(const Catalog& catalog, const std::string& snapshot);

}  // namespace sheepfold::catalog
