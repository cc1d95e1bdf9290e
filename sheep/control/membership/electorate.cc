#include "control/membership/electorate.h"

namespace sheepfold::membership {

bool Electorate::may_vote(const Member& run) const {
    const Member* voter = find_member(voters_, run.id);
    return voter != nullptr && (remembers() || voter->start == run.start);
}

std::size_t Electorate::count_voters(const NodeSet& nodes) const {
    return std::ranges::count_if(voters_, [&](const Member& voter) { return nodes.contains(voter.id); });
}

bool Electorate::is_quorum(const NodeSet& nodes, const NodeSet& restarted) const {
    return has_quorum([&](const Member& voter) { return nodes.contains(voter.id); },
                      [&](const Member& voter) { return restarted.contains(voter.id); });
}

bool Electorate::grants_lease(const NodeSet& nodes) const {
    if (max_bad_) return count_voters(nodes) > *max_bad_;
    // This is asked for growing sets, most of which are plainly too small.
    return 2 * nodes.size() >= voters_.size() && is_quorum(nodes, {});
}

}  // namespace sheepfold::membership
