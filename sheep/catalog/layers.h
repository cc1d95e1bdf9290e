#pragma once

#include <vector>

#include "catalog/catalog.h"

namespace sheepfold::catalog {

/// Background work on one layer, under way or due to begin.
struct Chore {
    LayerId layer;
    /// The VDI that writes to the layer; none if it is frozen.
    VdiId writer;
};

/// A layer sinks when nothing else reads its parent, as after a snapshot is deleted, or when it has the wrong
/// number of copies: it then sinks into a new parent with the right one.
std::vector<Chore> find_chores(const Catalog& catalog);

}  // namespace sheepfold::catalog
