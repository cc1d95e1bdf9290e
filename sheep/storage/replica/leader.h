#pragma once

#include "storage/replica/term.h"

namespace sheepfold::replica {

/// Peers the shards of one class in which this node is the first holder, and later has their old copies
/// deleted. Ends with that, or with the term.
Task<> lead_shards(TermPointer term, Redundancy redundancy);

}  // namespace sheepfold::replica
