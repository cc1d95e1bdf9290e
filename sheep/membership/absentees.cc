#include "membership/absentees.h"

namespace sheepfold::membership {

std::vector<Member> absentees(const EpochLog& log, const catalog::Catalog& catalog) {
    const EpochRecord& latest = log.latest();
    std::vector<Member> nodes = latest.leave;
    for (const auto& [id, run] : log.last_runs()) {
        const bool has_place = latest.member(id) != nullptr || find_member(latest.leave, id) != nullptr;

        if (run.weight > 0 && !has_place && !log.was_replaced(id) && !catalog.lost.contains(id))
            nodes.push_back(run);
    }
    return nodes;
}

}  // namespace sheepfold::membership
