#include "sheepfold/cluster/epoch_record.h"

#include <set>

namespace sheepfold {

std::uint64_t Member::weight_in(std::string_view disk_class) const {
    if (disk_class.empty()) return weight;
    const auto share = std::ranges::find(classes, disk_class, &ClassShare::name);
    // A drain takes only the node's weight away.
    return share == classes.end() ? 0 : std::min(share->weight, weight);
}

bool Member::stores(std::string_view disk_class) const {
    if (diskless || weight_in(disk_class) == 0) return false;
    return disk_class.empty() || !std::ranges::find(classes, disk_class, &ClassShare::name)->diskless;
}

std::size_t count_zones(std::span<const Member> nodes, std::string_view disk_class) {
    std::set<Zone> zones;
    for (const Member& node : nodes) {
        if (node.stores(disk_class)) zones.insert(node.zone);
    }
    return zones.size();
}

}  // namespace sheepfold
