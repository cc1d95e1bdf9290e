#pragma once

#include <span>

#include "storage/replica/term.h"

namespace sheepfold::replica {

Task<Result<>> remove_objects(Term& term, std::span<const ObjectId> objects);

/// Frees the objects of deleted layers. It outlives the terms, and looks only at what has changed in the
/// catalog and the store.
class Sweeper {
public:
    /// For as long as the term lasts.
    Task<> run(TermPointer term);
    std::uint64_t count_garbage(Term& term);

private:
    void look(Term& term);

    catalog::LayerTree::Nodes seen_;
    /// Layers with objects here: those that are newer than the catalog, and those that are deleted.
    std::set<LayerId> unknown_;
    std::set<LayerId> garbage_;
};

}  // namespace sheepfold::replica
