#include "membership/electorate.h"

namespace sheepfold::membership {

bool Electorate::may_vote(const Member& run) const {
    const Member* voter = find_member(voters_, run.id);
    return voter != nullptr && (remembers() || voter->start == run.start);
}

std::size_t Electorate::count_voters(const NodeSet& nodes) const {
    return std::ranges::count_if(voters_, [&](const Member& voter) { return nodes.contains(voter.id); });
}

bool Electorate::is_quorum(const NodeSet& nodes, const NodeSet& restarted) const {
    if (!max_bad_) {
        const std::size_t votes = 2 * count_voters(nodes);
        return votes > voters_.size() || (votes == voters_.size() && nodes.contains(tie_breaker_));
    }
    const std::size_t answers = std::ranges::count_if(voters_, [&](const Member& voter) {
        return nodes.contains(voter.id) && !restarted.contains(voter.id);
    });
    return answers > *max_bad_ && answers + *max_bad_ + count_voters(restarted) >= voters_.size();
}

bool Electorate::grants_lease(const NodeSet& nodes) const {
    return max_bad_ ? count_voters(nodes) > *max_bad_ : is_quorum(nodes, {});
}

}  // namespace sheepfold::membership
