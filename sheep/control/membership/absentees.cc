#include "control/membership/absentees.h"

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

bool is_in_use(const Redundancy& redundancy, const catalog::Catalog& catalog) {
    return redundancy.id == catalog.default_scheme.pool ||
           redundancy.id == catalog.default_scheme.fragments || catalog.first_use_of(redundancy.id);
}

bool is_short_of_zones(const Redundancy& redundancy, std::span<const Member> members,
                       const catalog::Catalog& catalog) {
    return count_zones(members, redundancy.disk_class) < redundancy.min_copies &&
           is_in_use(redundancy, catalog);
}

bool is_short_of_copies(const EpochLog& log, const catalog::Catalog& catalog) {
    Epoch epoch(log.epoch().value - 1);
    while (epoch && !log.at(epoch)->serving) --epoch.value;
    if (!epoch) return false;
    const EpochRecord& before = *log.at(epoch);
    const auto lacks = [&](const Member& run) {
        const bool stays = log.latest().includes(run);
        return !run.excused.empty() || run.diskless || (run.weight > 0 && !stays) ||
               (stays && log.latest().member(run.id)->absent_disks != run.absent_disks);
    };
    const auto has_too_many = [&](const auto& entry) {
        return entry.second.copies > count_zones(before.members, entry.second.disk_class) &&
               is_in_use(entry.second, catalog);
    };
    return !before.leave.empty() || std::ranges::any_of(before.members, lacks) ||
           std::ranges::any_of(catalog.redundancies, has_too_many);
}

}  // namespace sheepfold::membership
