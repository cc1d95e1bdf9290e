#pragma once

#include "repository/repository.h"

namespace sheepfold::repository {

struct Pruned {
    /// Their tags, the oldest first. One that could not be read goes by the name of its file.
    std::vector<std::string> removed;
    std::uint64_t kept = 0;
    std::uint64_t bytes_freed = 0;
    std::vector<std::string> warnings;
};

/// Drops the saves that retention.h does not keep, and then frees all that the others do not need.
Result<Pruned> prune(Repository& repository, std::uint64_t keep, bool dry_run);

}  // namespace sheepfold::repository
