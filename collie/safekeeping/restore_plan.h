#pragma once

#include <map>
#include <set>

#include "repository/repository.h"

namespace sheepfold::collie {

/// Which saved snapshots a restore brings back.
struct RestorePlan {
    /// All that goes by one name.
    struct Group {
        /// The oldest first.
        std::vector<repository::Image> images;
        /// The tag of the one that the VDI is to rest on. Empty if only snapshots are left of it.
        std::string top;
        /// Has the VDI's attributes and controls, if they were saved.
        std::optional<repository::Image> vdi;
    };

    std::map<std::string, Group> groups;
    /// That of the save with the cluster's settings, if all of the cluster is to come back.
    std::optional<repository::pb::Header> cluster;
    /// Of every saved snapshot that is not there just for its save, without attributes.
    std::map<repository::Identity, repository::Image> relatives;
};

/// `points` are NAME or NAME@TAG; none stands for the whole cluster. Each comes from the newest save that has
/// it, unless `save` names one.
Result<RestorePlan> plan_restore(repository::Repository& repository, const repository::State& state,
                                 const std::vector<std::string>& points,
                                 const std::optional<std::string>& save);

}  // namespace sheepfold::collie
