#include "control/catalog/vetting.h"

#include <ranges>

#include "control/catalog/actions.h"

namespace sheepfold::catalog {
namespace {

std::vector<Member> undrained(const Catalog& catalog, std::span<const Member> members) {
    std::vector<Member> rest(members.begin(), members.end());
    std::erase_if(rest, [&](const Member& member) { return catalog.drained.contains(member.id); });
    return rest;
}

std::string with_class(std::string_view disk_class) {
    return disk_class.empty() ? "" : fmt::format(" with a disk of class {}", disk_class);
}

Result<> vet_drain(const Catalog& catalog, std::span<const Member> members, NodeId id) {
    const Member* node = find_member(members, id);
    if (node == nullptr)
        return fail(Code::failed, "the node is not a member; if it will not return, use 'collie node lost'");
    std::vector<Member> rest(members.begin(), members.end());
    std::erase_if(rest, [id](const Member& other) { return other.id == id; });
    return vet_loss(catalog, {members.begin(), members.end()}, std::move(rest), to_string(node->address));
}

/// Writes go to these copies at once, and with too few zones would wait for ever.
Result<> vet_layout(const Catalog& catalog, std::span<const Member> members, const Layout& layout,
                    bool is_asked_for) {
    const std::vector<Member> rest = undrained(catalog, members);
    // A code that is only inherited waits for its zones, as it does when one is away.
    if (auto fits = is_asked_for ? vet_code(rest, layout) : Result<>(); !fits) return fits;
    const unsigned needed = catalog.min_copies_for(layout.copies);
    const std::size_t zones = count_zones(rest, layout.write_class);
    if (zones >= needed) return {};
    return fail(Code::failed, "with {} copies a write needs {} zones{}, and the cluster has {}",
                layout.copies, needed, with_class(layout.write_class), zones);
}

/// What is wrong with the order itself shows when it is applied.
template <typename Order>
Result<> vet_wish(const Catalog& catalog, std::span<const Member> members, const Scheme& base,
                  const Order& order) {
    const auto layout = catalog.layout_of(base).changed(order.copies, order.storage);
    return layout ? vet_layout(catalog, members, *layout, !order.storage.empty()) : Result<>();
}

/// A mirror names the code that its copy has already, and has to go on while a zone is away.
Result<> vet_stage(const Catalog& catalog, std::span<const Member> members, const Stage& stage) {
    const auto layout =
        catalog.layout_of(base_scheme(catalog, stage.snapshot)).changed(stage.copies, stage.storage);
    if (!layout) return {};
    const Vdi* base = catalog.find(stage.vdi);
    const bool is_inherited =
        stage.storage.empty() || (base != nullptr && catalog.layout_of(base->scheme) == *layout);
    return vet_layout(catalog, members, *layout, !is_inherited);
}

}  // namespace

Result<> vet_code(std::span<const Member> members, const Layout& layout) {
    if (!layout.code) return {};
    const auto need = [&](unsigned wanted, std::string_view disk_class, std::string_view use) -> Result<> {
        const std::size_t zones = count_zones(members, disk_class);
        if (zones >= wanted) return {};
        return fail(Code::failed,
                    "the code {} needs {} zones{}, one for each {}, and the cluster has {} present",
                    to_string(layout.code), wanted, with_class(disk_class), use, zones);
    };
    const Result<> fragments = need(layout.code.fragments(), layout.disk_class, "fragment");
    return fragments ? need(layout.copies, layout.write_class, "copy of its writes and maps") : fragments;
}

Result<> vet_loss(const Catalog& catalog, std::vector<Member> before, std::vector<Member> after,
                  std::string_view what) {
    before = undrained(catalog, before);
    after = undrained(catalog, after);
    const auto too_few = [&](std::string_view disk_class, const std::string& use) {
        return fail(Code::failed,
                    "without {}, too few zones{} would be left: {} for {}; add a node first, or lower the "
                    "copies with 'collie vdi alter-copy'",
                    what, with_class(disk_class), count_zones(after, disk_class), use);
    };
    for (const auto& [id, pool] : std::views::reverse(catalog.redundancies)) {
        if (!catalog.layers.oldest_in(id) && catalog.vdis_by_pool.at(id.value) == 0) continue;
        const std::size_t zones = count_zones(after, pool.disk_class);
        if (zones >= pool.copies || (zones > 0 && zones == count_zones(before, pool.disk_class))) continue;
        return too_few(pool.disk_class, pool.code ? "the code " + to_string(pool.code)
                                                  : fmt::format("{} copies", pool.copies));
    }
    return count_zones(after) > 0 ? Result<>() : too_few({}, "any data");
}

Result<> vet(const Catalog& catalog, std::span<const Member> members, const Action& action) {
    if (const auto* drain = std::get_if<Drain>(&action); drain != nullptr && !drain->cancel)
        return vet_drain(catalog, members, drain->node);
    if (const auto* alter = std::get_if<AlterCopies>(&action))
        return vet_wish(catalog, members, base_scheme(catalog, alter->name), *alter);
    if (const auto* cancel = std::get_if<CancelWork>(&action)) {
        const Vdi* vdi = catalog.find(cancel->claim.vdi);
        if (vdi != nullptr && is_changing_copies(catalog, *vdi))
            return vet_layout(catalog, members, catalog.layout_of(vdi->former_scheme), false);
    }
    if (const auto* stage = std::get_if<Stage>(&action)) return vet_stage(catalog, members, *stage);
    // Plain copies are only warned of, as in the first release.
    if (const auto* create = std::get_if<CreateVdi>(&action); create != nullptr && !create->storage.empty())
        return vet_wish(catalog, members, catalog.default_scheme, *create);
    if (const auto* clone = std::get_if<Clone>(&action);
        clone != nullptr && (clone->copies != 0 || !clone->storage.empty()))
        return vet_wish(catalog, members, base_scheme(catalog, clone->snapshot), *clone);
    if (const auto* erase = std::get_if<Erase>(&action)) {
        if (const auto layout = Layout().changed(erase->copies, erase->storage))
            return vet_code(members, *layout);
    }
    return {};
}

Scheme base_scheme(const Catalog& catalog, const std::string& snapshot) {
    const auto found = catalog.find(snapshot);
    return found ? (*found)->scheme : catalog.default_scheme;
}

}  // namespace sheepfold::catalog
