#pragma once

#include <span>

#include "storage/replica/term.h"

namespace sheepfold::replica {

Task<Result<>> remove_objects(Term& term, std::span<const ObjectId> objects);

/// How many objects here belong to deleted layers.
std::uint64_t count_garbage(const Term& term);

/// Frees the objects of deleted layers for as long as the term lasts, whenever and however they came here.
Task<> sweep(TermPointer term);

}  // namespace sheepfold::replica
