#pragma once

#include <vector>

#include "control/catalog/catalog.h"

namespace sheepfold::catalog {

/// Background work on one layer, under way or due to begin.
struct LayerJob {
    LayerId layer;
    /// The VDI that writes to the layer; none if it is frozen.
    VdiId writer;
};

/// A layer sinks when nothing else reads its parent, as after a snapshot is deleted, or when it has the wrong
/// scheme: it then sinks into a new parent with the right one.
std::vector<LayerJob> find_jobs(const Catalog& catalog);

/// Blocks of data in each layer, not counting copies.
using BlockCounts = std::map<LayerId, std::uint64_t>;

/// The same, by the pool in which they come to rest.
using PoolBlocks = std::map<PoolId, std::uint64_t>;
enum class Moment : std::uint8_t { at_present, after_work };
/// A layer that is being filled counts for the least that it may come to.
PoolBlocks count_by_pool(const Catalog& catalog, const BlockCounts& blocks, Moment moment);

/// Where a VDI or snapshot stands among the others.
struct Standing {
    /// The nearest snapshot that it rests on.
    VdiId parent;
    /// In the layers down to the first that is a snapshot or has another child, and in the rest.
    std::uint64_t own_blocks = 0;
    std::uint64_t shared_blocks = 0;
    /// One of its layers has a job.
    bool moving = false;
};

/// Remembers what it has worked out for each layer, since most VDIs share some with others.
class Standings {
public:
    Standings(const Catalog& catalog, const BlockCounts& blocks) : catalog_(catalog), blocks_(blocks) {}

    Standing of(const Vdi& vdi);

private:
    const Catalog& catalog_;
    const BlockCounts& blocks_;
    /// As for a VDI whose newest layer it is.
    std::map<LayerId, Standing> known_{{LayerId(), {}}};
};

}  // namespace sheepfold::catalog
