#include "sim/checks/copies.h"

namespace sheepfold::sim {
namespace {

std::string label_of(const ObjectId& object) {
    return fmt::format("object {} of layer {}", object.index, object.layer.value);
}

std::string label_of(const Inventory& member) {
    return to_string(member.latest->member(member.node)->address);
}

Holders holders_of(const ObjectId& object, const Inventory& member) {
    return Placement(*member.latest, member.catalog.redundancies.at(object.shard.pool))
        .holders(object.shard.bucket);
}

bool has_good_copy(std::span<const Inventory> members, const ObjectId& object, std::uint32_t block) {
    return std::ranges::any_of(members, [&](const Inventory& member) {
        const auto copy = member.copies.find(object);
        if (copy == member.copies.end() || !holders_of(object, member).contains(member.node)) return false;
        const auto spot = copy->second.spots.find(block);
        return spot != copy->second.spots.end() && !spot->second.damaged;
    });
}

}  // namespace

Result<> check_copies(std::span<const Inventory> members, std::size_t rotted) {
    std::size_t damaged = 0;
    for (const Inventory& member : members) {
        for (const auto& [object, copy] : member.copies) {
            if (member.catalog.is_deleted(object.layer)) continue;
            const Holders holders = holders_of(object, member);
            if (!holders.contains(member.node)) continue;
            for (const auto& [block, spot] : copy.spots) {
                if (spot.damaged &&
                    (holders.nodes.front()->id == member.node || has_good_copy(members, object, block)))
                    ++damaged;
            }
            for (const Inventory& other : members) {
                if (!holders.contains(other.node)) continue;
                const auto twin = other.copies.find(object);
                if (twin == other.copies.end() || twin->second.state.lacking()) {
                    return fail(Code::corrupt, "{} lacks {}", label_of(other), label_of(object));
                }
                if (twin->second.state != copy.state || twin->second.blocks != copy.blocks) {
                    return fail(Code::corrupt, "{} and {} differ in {}", label_of(member), label_of(other),
                                label_of(object));
                }
            }
        }
    }
    if (damaged > rotted)
        return fail(Code::corrupt, "{} blocks are damaged, and {} have rotted", damaged, rotted);
    return {};
}

Result<> check_mended(std::span<const Inventory> members) {
    for (const Inventory& member : members) {
        for (const auto& [object, copy] : member.copies) {
            if (member.catalog.is_deleted(object.layer) || !holders_of(object, member).contains(member.node))
                continue;
            for (const auto& [block, spot] : copy.spots) {
                if (!spot.damaged || copy.state.lost()[block] || !has_good_copy(members, object, block))
                    continue;
                return fail(Code::corrupt, "{} has not mended block {} of {}", label_of(member), block,
                            label_of(object));
            }
        }
    }
    return {};
}

Result<> check_space(std::span<const Inventory> members) {
    for (const Inventory& member : members) {
        std::uint64_t bytes = 0;
        for (const auto& [object, copy] : member.copies) {
            if (member.catalog.is_deleted(object.layer)) {
                return fail(Code::corrupt, "{} keeps {}, which is deleted", label_of(member),
                            label_of(object));
            }
            const Holders holders = holders_of(object, member);
            const Redundancy& pool = member.catalog.redundancies.at(object.shard.pool);
            if (holders.complete && holders.nodes.size() * pool.width() == pool.copies &&
                !holders.contains(member.node)) {
                return fail(Code::corrupt, "{} keeps {} without being a holder", label_of(member),
                            label_of(object));
            }
            bytes += kBlockBytes * std::ranges::count(copy.blocks, BlockState::data, &BlockInfo::state);
        }
        for (const auto& [object, copy] : member.leftovers) {
            if (member.catalog.is_deleted(object.layer) || holders_of(object, member).is_full_set())
                return fail(Code::corrupt, "{} keeps {} on a disk that does not serve it", label_of(member),
                            label_of(object));
            bytes += kBlockBytes * std::ranges::count(copy.blocks, BlockState::data, &BlockInfo::state);
        }
        if (bytes != member.used_bytes) {
            return fail(Code::corrupt, "{} uses {} bytes for {} bytes of data", label_of(member),
                        member.used_bytes, bytes);
        }
    }
    return {};
}

}  // namespace sheepfold::sim
