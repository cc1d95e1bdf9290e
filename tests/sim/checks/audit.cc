#include "sim/checks/audit.h"

#include "sim/checks/copies.h"
#include "sim/checks/fragments.h"

namespace sheepfold::sim {
namespace {

Result<std::vector<Inventory>> take_inventories(Cluster& cluster) {
    if (auto calm = cluster.await_calm(); !calm) return pass_on(calm);
    std::vector<Inventory> members;
    for (const Machine& machine : cluster.machines) {
        if (!machine.running()) continue;
        auto inventory = take_inventory(machine);
        if (!inventory) return pass_on(inventory);
        members.push_back(std::move(*inventory));
    }
    return members;
}

}  // namespace

Result<> audit(Cluster& cluster, std::size_t rotted, Mending mending, bool may_have_lost) {
    if (auto encoded = cluster.has_codes ? cluster.encode_all() : Result<>(); !encoded) return encoded;
    const auto members = take_inventories(cluster);
    if (!members) return pass_on(members);
    if (auto same = check_copies(*members, rotted); !same) return same;
    if (auto mended = mending == Mending::done ? check_mended(*members) : Result<>(); !mended) return mended;
    if (auto whole = check_fragments(*members, may_have_lost); !whole) return whole;
    return check_space(*members);
}

Result<> audit_empty(Cluster& cluster) {
    const auto members = take_inventories(cluster);
    if (!members) return pass_on(members);
    for (const Inventory& member : *members) {
        if (member.used_bytes == 0 && member.copies.empty() && member.leftovers.empty() &&
            member.catalog.layers.empty())
            continue;
        return fail(Code::corrupt, "with all deleted, a node keeps {} bytes, {} objects and {} layers",
                    member.used_bytes, member.copies.size(), member.catalog.layers.size());
    }
    return {};
}

}  // namespace sheepfold::sim
