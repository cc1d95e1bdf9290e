#include "sim/checks/audit.h"

#include "sim/checks/copies.h"

namespace sheepfold::sim {

Result<> audit(Cluster& cluster, std::size_t rotted) {
    if (auto calm = cluster.await_calm(); !calm) return calm;
    std::vector<Inventory> members;
    for (const Machine& machine : cluster.machines) {
        if (!machine.running()) continue;
        auto inventory = take_inventory(machine.disk(), machine.config.capacity);
        if (!inventory) return pass_on(inventory);
        members.push_back(std::move(*inventory));
    }
    if (auto same = check_copies(members, rotted); !same) return same;
    return check_space(members);
}

}  // namespace sheepfold::sim
