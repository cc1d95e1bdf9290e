#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "sheepfold/async/task.h"
#include "sheepfold/base/address.h"
#include "sheepfold/base/error.h"
#include "sheepfold/base/ids.h"
#include "sheepfold/base/time.h"
#include "sheepfold/io/key.h"

/// Which sheep are present. `Group` is the seam; local.h has the driver for one host, and corosync.h that for
/// several. No decision about data rests on it.
namespace sheepfold::group {

/// What a sheep tells the group when it joins.
struct Announcement {
    NodeId node;
    StartId start;
    Address address;
    WallTime started;

    bool operator==(const Announcement&) const = default;
};

struct Presence {
    /// Everybody in the group, this sheep included, ordered by start id.
    std::vector<Announcement> present;
    /// Processes that the driver has seen end since its last report. Unlike absence, this is proof.
    std::vector<StartId> dead;
};

/// Group messaging: how sheep join, leave and learn of each other. A report may be late or wrong about who is
/// present, so safety never rests on one.
class Group {
public:
    using Observer = std::function<void(const Presence&)>;

    virtual ~Group() = default;

    /// `observer` runs on the caller's scheduler: once before a successful return, then after each change.
    virtual Task<Result<>> join(Announcement self, Observer observer) = 0;
    /// Ends the reports. The process must have stopped serving for good.
    virtual void leave() = 0;
    /// From now on signs this sheep's announcement with `own`, and accepts those signed with either.
    virtual void use_keys(const Key& /*own*/, const std::optional<Key>& /*other*/) {}
};

}  // namespace sheepfold::group
