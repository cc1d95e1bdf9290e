#include "sheepfold/cluster/epoch_record.h"

#include <set>

namespace sheepfold {

std::size_t count_zones(std::span<const Member> nodes) {
    std::set<Zone> zones;
    for (const Member& node : nodes) {
        if (node.stores()) zones.insert(node.zone);
    }
    return zones.size();
}

}  // namespace sheepfold
