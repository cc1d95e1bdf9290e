#include "control/membership/slowness.h"

#include <vector>

namespace sheepfold::membership {
namespace {

using std::chrono::seconds;

bool is_far_better(seconds stall, seconds than) {
    constexpr int kFar = 3;
    return kFar * stall < than;
}

bool disk_stands_out(const Report& node, Reports present) {
    std::size_t peers = 0;
    std::size_t better = 0;
    for (const Report* other : present) {
        if (other == &node || !other->member.stores()) continue;
        ++peers;
        better += is_far_better(other->stalls.disk, node.stalls.disk) ? 1 : 0;
    }
    return 2 * better > peers;
}

/// A link has two ends. The blame goes to the fewest nodes without which all links are far better than
/// `worst`, if those are a minority. Of equals the youngest goes, which is seldom the master.
bool links_stand_out(const Report& node, Reports present, seconds worst) {
    std::vector<const Report*> rest(present.begin(), present.end());
    while (true) {
        const Report* culprit = nullptr;
        seconds highest{};
        for (const Report* one : rest) {
            seconds sum{};
            for (const Report* other : rest) {
                if (const seconds stall = link_stall(*one, *other); !is_far_better(stall, worst))
                    sum += stall;
            }
            if (sum > 0s && sum >= highest) std::tie(culprit, highest) = std::pair(one, sum);
        }
        if (culprit == nullptr) return std::ranges::count(rest, &node) == 0;
        std::erase(rest, culprit);
        if (2 * rest.size() <= present.size()) return false;
    }
}

}  // namespace

seconds link_stall(const Report& one, const Report& other) {
    const auto said = [](const Report& from, const Report& to) {
        const auto found = from.stalls.links.find(to.member.start);
        return found == from.stalls.links.end() ? 0s : found->second;
    };
    return std::max(said(one, other), said(other, one));
}

Slowness find_slowness(const Report& node, Reports present, seconds least) {
    if (node.stalls.disk >= least && disk_stands_out(node, present)) return Slowness::disk;
    seconds worst{};
    for (const Report* other : present) worst = std::max(worst, link_stall(node, *other));
    return worst >= least && links_stand_out(node, present, worst) ? Slowness::links : Slowness::none;
}

}  // namespace sheepfold::membership
