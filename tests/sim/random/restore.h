#pragma once

#include "sim/random/images.h"

namespace sheepfold::sim {

struct Backup {
    const Image* snapshot = nullptr;
    /// Null for a full backup, which makes the snapshot's VDI too.
    const Image* base = nullptr;
    std::uint64_t size = 0;
    unsigned copies = 0;
    StorageWish storage;
};

/// An errand of the operator's, as `collie vdi restore`: stages a VDI, writes and trims a few ranges, and
/// publishes it or, now and then, hangs up. Returns the snapshot's id.
Task<Result<std::uint64_t>> restore_backup(Cluster& cluster, Ledger& ledger, Backup backup);

}  // namespace sheepfold::sim
