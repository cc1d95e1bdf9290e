#pragma once

#include <set>

#include "commands/storage.h"
#include "repository/repository.h"
#include "safekeeping/snapshots.h"

namespace sheepfold::collie {

struct RestoreWish {
    /// NAME or NAME@TAG; none for the whole cluster.
    std::vector<std::string> points;
    std::optional<std::string> save;
    /// For the one name that `points` has.
    std::optional<std::string> new_name;
    /// The rest is as it was saved.
    StorageOptions storage;
};

struct Restored {
    /// The VDIs that now have what was saved.
    std::vector<std::string> vdis;
    /// The tags of the saves or snapshots that they are as in.
    std::set<std::string> points;
    /// Those that this run has brought in.
    std::uint64_t snapshots = 0;
    std::uint64_t bytes_written = 0;
    Troubles troubles;
};

/// A VDI appears once all of it is there, and one that exists is never changed. Another run goes on where
/// this one ends.
Result<Restored> restore_from(repository::Repository& repository, Session& session, const RestoreWish& wish);

}  // namespace sheepfold::collie
