#include "control/catalog/vetting.h"
#include "control/catalog/actions.h"

namespace sheepfold::catalog {
namespace {

std::size_t zones_without(const Catalog& catalog, std::span<const Member> members, NodeId node) {
    std::vector<Member> rest(members.begin(), members.end());
    std::erase_if(
        rest, [&](const Member& other) { return other.id == node || catalog.drained.contains(other.id); });
    return count_zones(rest);
}

/// Draining must not cost any VDI a copy.
Result<> vet_drain(const Catalog& catalog, std::span<const Member> members, NodeId id) {
    const Member* node = find_member(members, id);
    if (node == nullptr)
        return fail(Code::failed, "the node is not a member; if it will not return, use 'collie node lost'");
    std::size_t copies = 1;
    for (const auto& [count, redundancy] : catalog.redundancies) {
        if (catalog.layers.oldest_with(count) || catalog.vdis_by_copies.at(count) > 0) copies = count;
    }
    const std::size_t zones = zones_without(catalog, members, id);
    if (zones >= copies || (zones > 0 && zones == zones_without(catalog, members, NodeId()))) return {};
    return fail(Code::failed,
                "without {}, too few zones would be left: {} for {} copies; add a node first, or lower the "
                "copies with 'collie vdi alter-copy'",
                to_string(node->address), zones, copies);
}

/// Writes go to these copies at once, and with too few zones would wait for ever.
Result<> vet_copies(const Catalog& catalog, std::span<const Member> members, unsigned copies) {
    if (copies < 1 || copies > kMaxCopies) return {};
    const unsigned needed = catalog.min_copies_for(copies);
    const std::size_t zones = zones_without(catalog, members, NodeId());
    if (zones >= needed) return {};
    return fail(Code::failed, "with {} copies a write needs {} zones, and the cluster has {}", copies, needed,
                zones);
}

}  // namespace

Result<> vet(const Catalog& catalog, std::span<const Member> members, const Action& action) {
    if (const auto* drain = std::get_if<Drain>(&action); drain != nullptr && !drain->cancel)
        return vet_drain(catalog, members, drain->node);
    if (const auto* alter = std::get_if<AlterCopies>(&action))
        return vet_copies(catalog, members, alter->copies);
    if (const auto* cancel = std::get_if<CancelWork>(&action)) {
        const Vdi* vdi = catalog.find(cancel->claim.vdi);
        if (vdi != nullptr && is_changing_copies(catalog, *vdi))
            return vet_copies(catalog, members, vdi->former_copies);
    }
    if (const auto* stage = std::get_if<Stage>(&action))
        return vet_copies(catalog, members, copies_of(catalog, *stage));
    return {};
}

unsigned copies_of(const Catalog& catalog, const Stage& stage) {
    if (stage.copies != 0) return stage.copies;
    const auto snapshot = catalog.find(stage.snapshot);
    return snapshot ? (*snapshot)->copies : catalog.default_copies;
}

}  // namespace sheepfold::catalog
