#include "control/group/reporter.h"

#include <algorithm>

namespace sheepfold::group {

void Reporter::report(std::vector<Announcement> seen, std::vector<StartId> dead) {
    std::erase_if(seen, [this](const Announcement& sheep) { return sheep.start == self_.start; });
    seen.push_back(self_);
    std::ranges::sort(seen, {}, &Announcement::start);
    seen.erase(std::ranges::unique(seen, {}, &Announcement::start).begin(), seen.end());
    if (seen == reported_ && dead.empty()) return;
    reported_ = seen;
    observer_({.present = std::move(seen), .dead = std::move(dead)});
}

}  // namespace sheepfold::group
