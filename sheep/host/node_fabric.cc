#include "host/node_fabric.h"

#include <algorithm>
#include <set>

#include "sheepfold/base/hash.h"
#include "sheepfold/base/units.h"

namespace sheepfold::host {
namespace {

constexpr std::size_t kPortalsForAHost = 3;
constexpr std::size_t kVdisAtOnce = 4096;

}  // namespace

Task<Result<nvme::Fabric::Place>> NodeFabric::place() {
    if (const auto serving = co_await node_.current_catalog(); !serving) co_return pass_on(serving);
    deal_slots();
    const auto slot = slots_.find(node_.membership.self().id);
    if (slot == slots_.end()) co_return fail(Code::unavailable, "this node is no member");
    co_return Place{.cluster = node_.membership.log().latest().parameters.cluster, .slot = slot->second};
}

/// Every node works out the same from the epoch log. A slot that comes free is the last to be dealt again,
/// since hosts may still know the controllers of the node that had it.
void NodeFabric::deal_slots() {
    const membership::EpochLog& log = node_.membership.log();
    while (dealt_up_to_ < log.epoch()) {
        dealt_up_to_ = dealt_up_to_.next();
        const EpochRecord& record = *log.at(dealt_up_to_);
        std::erase_if(slots_, [&record](const auto& entry) { return record.member(entry.first) == nullptr; });
        for (const Member& member : record.members) {
            while (!slots_.contains(member.id) && slots_.size() < kSlots) {
                const auto slot = static_cast<std::uint8_t>(next_slot_++ % kSlots);
                if (std::ranges::none_of(slots_, [slot](const auto& entry) { return entry.second == slot; }))
                    slots_[member.id] = slot;
            }
        }
    }
}

Result<nvme::Host> NodeFabric::host(const std::string& nqn) const {
    if (node_.keys == nullptr) return nvme::Host{.nqn = nqn};
    for (const auto& [name, client] : current().clients) {
        if (client->host_nqn.empty() || client->host_nqn != nqn) continue;
        if (const auto key = Key::from_hex(client->key))
            return nvme::Host{.nqn = nqn, .client = name, .key = *key};
    }
    return fail(Code::denied, "no client has the NQN {}; see 'collie client add --host-nqn'",
                quoted_text(nqn));
}

bool NodeFabric::still_admits(const nvme::Host& host) const {
    if (!host.key) return true;
    const auto* client = current().clients.find(host.client);
    return client != nullptr && Key::from_hex((*client)->key) == *host.key;
}

Task<std::vector<VdiId>> NodeFabric::vdis_for(nvme::Host host, std::size_t most) {
    const auto all = node_.membership.view().catalog;
    std::vector<VdiId> vdis;
    for (std::size_t seen = 0; const auto& [id, vdi] : all->vdis) {
        if (vdi.is_listed() && !vdi.is_snapshot() && all->check_visible(host.client, vdi.name))
            vdis.push_back(id);
        if (vdis.size() == most) break;
        if (++seen % kVdisAtOnce == 0) co_await breathe();
    }
    co_return vdis;
}

std::vector<Address> NodeFabric::portals_for(const nvme::Host& host) const {
    std::vector<const membership::Report*> others = node_.membership.state().detector.all_trusted();
    // Hosts spread over the nodes, and each keeps its choice.
    std::ranges::sort(others, {}, [&host](const membership::Report* report) {
        return hash_bytes(host.nqn, report->member.id.value.low);
    });
    std::vector<Address> portals{portal_};
    std::set<Zone> zones{node_.membership.self().zone};
    for (const membership::Report* report : others) {
        const std::optional<Address>& portal = report->software.nvme_portal;
        if (portal && portals.size() < kPortalsForAHost && zones.insert(report->member.zone).second)
            portals.push_back(*portal);
    }
    return portals;
}

nvme::Fabric::Standing NodeFabric::standing(VdiId vdi) const {
    const catalog::Vdi* found = current().find(vdi);
    if (found == nullptr) return {};
    return {
        .size = found->size,
        .is_owned_here = found->is_snapshot() || found->owner == catalog::Owner::of(node_.membership.self())};
}

}  // namespace sheepfold::host
