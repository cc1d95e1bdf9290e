#pragma once

#include <string>
#include <vector>

#include "admin.pb.h"
#include "sheepfold/async/sync.h"
#include "sheepfold/base/ids.h"

namespace sheepfold::api {

namespace pb = admin::pb;

/// What the members have been asked for the cluster's health, as far as they have answered.
struct Examination {
    Instant began = now();
    Epoch epoch;
    /// A member that has yet to answer has an error.
    pb::Usage usage;
    std::vector<pb::Damage> lost;
    /// There are more lost ranges than those.
    bool more_lost = false;
    /// Why the search for them has not ended, until it has.
    std::string unfinished = "the search takes long";
    Gate questions;
};

}  // namespace sheepfold::api
