#pragma once

#include "repository/repository.h"
#include "safekeeping/snapshots.h"

namespace sheepfold::collie {

struct Saved {
    /// Empty if nothing could be saved.
    std::string tag;
    std::uint64_t vdis = 0;
    std::uint64_t snapshots = 0;
    std::uint64_t bytes_read = 0;
    Troubles troubles;
};

/// Takes a snapshot of those VDIs, or of all, and saves it with their other snapshots. Only what the
/// repository lacks is read, unless it is to be `full`.
Result<Saved> save_to(repository::Repository& repository, Session& session,
                      const std::vector<std::string>& names, bool full);

}  // namespace sheepfold::collie
