#include "group/reporter.h"

#include <algorithm>

namespace sheepfold::group {

void Reporter::report(std::vector<Announcement> seen, std::vector<StartId> dead) {
    seen.insert(seen.begin(), self_);
    std::ranges::stable_sort(seen, {}, &Announcement::start);
    seen.erase(std::ranges::unique(seen, {}, &Announcement::start).begin(), seen.end());
    if (seen == reported_ && dead.empty()) return;
    reported_ = seen;
    observer_({.present = std::move(seen), .dead = std::move(dead)});
}

}  // namespace sheepfold::group
