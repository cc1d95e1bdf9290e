#pragma once

#include <optional>
#include <set>
#include <vector>

#include "sheepfold/cluster/epoch_record.h"

namespace sheepfold::membership {

using NodeSet = std::set<NodeId>;

/// Those who decide the next record: the members of the newest serving one.
class Electorate {
public:
    Electorate() = default;
    explicit Electorate(const EpochRecord& serving)
        : voters_(serving.members), tie_breaker_(serving.tie_breaker), max_bad_(serving.parameters.max_bad) {}

    [[nodiscard]] const std::vector<Member>& voters() const { return voters_; }
    /// Whether voters keep their promises across a restart.
    [[nodiscard]] bool remembers() const { return !max_bad_; }
    /// Without stable storage, only the recorded run of a voter does.
    [[nodiscard]] bool may_vote(const Member& run) const;

    /// Any two quorums share a voter who remembers. `restarted` matters only without stable storage.
    [[nodiscard]] bool is_quorum(const NodeSet& nodes, const NodeSet& restarted) const;
    /// The same, for voters that are given by predicates.
    template <typename Counts, typename Restarted>
    [[nodiscard]] bool has_quorum(Counts counts, Restarted restarted) const {
        std::size_t answers = 0;
        std::size_t forgetful = 0;
        bool breaks_tie = false;
        for (const Member& voter : voters_) {
            if (max_bad_ && restarted(voter)) {
                ++forgetful;
            } else if (counts(voter)) {
                ++answers;
                breaks_tie |= voter.id == tie_breaker_;
            }
        }
        if (max_bad_) return answers > *max_bad_ && answers + *max_bad_ + forgetful >= voters_.size();
        return 2 * answers > voters_.size() || (2 * answers == voters_.size() && breaks_tie);
    }
    /// Whether `nodes` share a voter with every quorum.
    [[nodiscard]] bool grants_lease(const NodeSet& nodes) const;

private:
    [[nodiscard]] std::size_t count_voters(const NodeSet& nodes) const;

    std::vector<Member> voters_;
    NodeId tie_breaker_;
    std::optional<unsigned> max_bad_;
};

}  // namespace sheepfold::membership
