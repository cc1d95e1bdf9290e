#pragma once

#include <utility>
#include <vector>

#include "control/group/group.h"

namespace sheepfold::group {

/// Turns what a driver sees into the reports that `Group` promises.
class Reporter {
public:
    Reporter() = default;
    Reporter(const Announcement& self, Group::Observer observer)
        : self_(self), observer_(std::move(observer)) {}

    /// `seen` may be in any order, repeat a sheep, and lack this one. Says nothing if nothing has changed.
    void report(std::vector<Announcement> seen, std::vector<StartId> dead);

private:
    Announcement self_;
    Group::Observer observer_;
    std::vector<Announcement> reported_;
};

}  // namespace sheepfold::group
