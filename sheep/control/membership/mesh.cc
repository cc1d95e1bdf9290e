// The part of Planner that keeps every member linked to every other.

#include "control/membership/planner.h"

namespace sheepfold::membership {

bool Planner::cannot_reach(const Member& from, const Member& to) const {
    const Report* report = detector.last_report(from.id);
    return report != nullptr && report->unreachable.contains(to.start);
}

bool Planner::meshes_with(const Member& node, const std::vector<Member>& members) const {
    return std::ranges::none_of(members, [&](const Member& member) {
        return member.id == node.id || cannot_reach(member, node) || cannot_reach(node, member);
    });
}

/// Drops the node with the most broken links until none is left. Of equals, the one with more to non-members
/// goes, then the one that others blame, and then the youngest. The master stays.
void Planner::restore_mesh(std::vector<Member>& members) const {
    const auto complaints = [this](const Member& member) {
        const Report* report = detector.last_report(member.id);
        return report == nullptr ? 0 : report->unreachable.size();
    };
    while (std::ranges::any_of(members, complaints)) {
        std::tuple<int, std::size_t, int> worst_score;
        auto worst = members.end();
        for (auto node = members.begin() + 1; node != members.end(); ++node) {
            int broken = 0;
            int blame = 0;
            std::size_t outside = complaints(*node);
            for (const Member& other : members) {
                const bool blamed = cannot_reach(other, *node);
                const bool blames = cannot_reach(*node, other);
                broken += blamed || blames ? 1 : 0;
                blame += blamed ? 1 : 0;
                outside -= blames ? 1 : 0;
            }
            const std::tuple score(broken, outside, blame);
            if (broken > 0 && score >= worst_score) std::tie(worst_score, worst) = std::pair(score, node);
        }
        if (worst == members.end()) return;
        members.erase(worst);
    }
}

NodeSet Planner::obstacles() const {
    // Outsiders among themselves would lack the data, and vie with the master for its voters.
    if (!log.latest().includes(self.member)) return {};
    std::vector<Member> present;
    for (const Report* report : detector.all_trusted()) {
        const Member& node = report->member;
        const bool wanted =
            log.latest().includes(node) || (!is_held_out(node.id) && !catalog.lost.contains(node.id));
        if (wanted && report->intent == Intent::stay) present.push_back(node);
    }
    std::vector<Member> best{self.member};
    std::ranges::copy_if(present, std::back_inserter(best),
                         [this](const Member& node) { return node.id != self.member.id; });
    restore_mesh(best);
    if (best.size() >= present.size()) return {};

    // What the members come to by themselves: they stay, and joiners come in order of arrival.
    std::vector<Member> expected = log.latest().members;
    std::erase_if(expected, [this](const Member& member) { return detector.trusted(member) == nullptr; });
    for (const Member& node : present) {
        if (meshes_with(node, expected)) expected.push_back(node);
    }
    NodeSet found;
    if (best.size() <= expected.size()) return found;
    for (const Member& node : present) {
        if (find_member(best, node.id) == nullptr) found.insert(node.id);
    }
    return found;
}

}  // namespace sheepfold::membership
