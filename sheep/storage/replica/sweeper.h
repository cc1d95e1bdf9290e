#pragma once

#include <span>

#include "storage/replica/replica_epoch.h"

namespace sheepfold::replica {

Task<Result<>> remove_objects(ReplicaEpoch& serving, std::span<const ObjectId> objects);

/// Frees the objects of deleted layers. It outlives the epochs, and looks only at what has changed in the
/// catalog and the store.
class Sweeper {
public:
    /// For as long as the epoch lasts.
    Task<> run(ReplicaEpochPointer serving);
    std::uint64_t count_garbage(ReplicaEpoch& serving);

private:
    void look(ReplicaEpoch& serving);

    catalog::LayerTree::Nodes seen_;
    /// Layers with objects here: those that are newer than the catalog, and those that are deleted.
    std::set<LayerId> unknown_;
    std::set<LayerId> garbage_;
};

}  // namespace sheepfold::replica
