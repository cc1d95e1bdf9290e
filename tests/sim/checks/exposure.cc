#include "sim/checks/exposure.h"

#include <ranges>

#include "coding/generation.h"

namespace sheepfold::sim {

Exposure::Exposure(std::span<const Inventory> survivors, std::vector<membership::RecordPointer> records,
                   std::set<NodeId> destroyed, std::multimap<NodeId, AbsentDisk> single_disks)
    : survivors_(survivors),
      records_(std::move(records)),
      destroyed_(std::move(destroyed)),
      single_disks_(std::move(single_disks)) {}

Epoch Exposure::activation_of(NodeId node, ShardId shard) const {
    Epoch last;
    for (const Inventory& survivor : survivors_) {
        const auto found = survivor.activations.find(shard);
        if (survivor.node == node && found != survivor.activations.end())
            last = std::max(last, found->second);
    }
    return last;
}

bool Exposure::is_gone(NodeId holder, ShardId shard, Epoch epoch) const {
    const auto had_it = [&](const auto& disk) {
        return disk.first == holder && disk.second.may_have(shard, epoch);
    };
    return destroyed_.contains(holder) ||
           (std::ranges::any_of(single_disks_, had_it) && activation_of(holder, shard) < epoch);
}

std::optional<Epoch> Exposure::lost_since(const ObjectId& object, const Redundancy& redundancy) const {
    if (destroyed_.empty() && single_disks_.empty()) return std::nullopt;
    std::optional<Epoch> first;
    Epoch settled;
    for (const membership::RecordPointer& record : std::views::reverse(records_)) {
        if (!record->serving || record->number < redundancy.since) continue;
        std::vector<const Member*> holders =
            Placement(*record, redundancy).holders(object.shard.bucket).nodes;
        if (holders.empty()) continue;
        std::erase_if(
            holders, [&](const Member* holder) { return is_gone(holder->id, object.shard, record->number); });
        const auto has_activated = [&](const Member* holder) {
            return activation_of(holder->id, object.shard) >= record->number;
        };
        if (holders.empty()) {
            first = record->number;
        } else if (std::ranges::all_of(holders, has_activated)) {
            settled = record->number;
            break;
        }
    }
    if ((first && !settled) || wants_a_lost_version(object, settled)) return Epoch();
    return first;
}

bool Exposure::wants_a_lost_version(const ObjectId& object, Epoch settled) const {
    std::set<Version> wanted;
    std::set<Version> present;
    for (const Inventory& survivor : survivors_) {
        const auto copy = survivor.copies.find(object);
        if (copy == survivor.copies.end()) continue;
        present.insert(copy->second.state.version);
        if (copy->second.state.lacking() && activation_of(survivor.node, object.shard) >= settled)
            wanted.insert(copy->second.state.wanted);
    }
    return !std::ranges::includes(present, wanted);
}

/// A good copy beside a rotten one does not count, since it may be the one that goes.
bool Exposure::is_impaired(const ObjectId& fragment, std::uint32_t stamp, Epoch since,
                           const Redundancy& redundancy) const {
    bool survives = false;
    for (const Inventory& survivor : survivors_) {
        const auto copy = survivor.copies.find(fragment);
        if (copy == survivor.copies.end() || coding::stamp_of(copy->second.state.version) != stamp) continue;
        const auto is_damaged = [](const auto& spot) { return spot.second.damaged; };
        if (copy->second.state.lost().any() || std::ranges::any_of(copy->second.spots, is_damaged))
            return true;
        survives = true;
    }
    return !survives && std::ranges::any_of(records_, [&](const membership::RecordPointer& record) {
        if (!record->serving || record->number < since) return false;
        const Holders holders = Placement(*record, redundancy).holders(fragment.shard.bucket);
        return !holders.nodes.empty() && is_gone(holders.nodes.front()->id, fragment.shard, record->number);
    });
}

bool Exposure::has_too_few_fragments(const catalog::Layer& layer, std::uint32_t index,
                                     const Redundancy& redundancy) const {
    const std::uint16_t buckets = records_.back()->parameters.buckets;
    // By slot and stamp, with an epoch before which they were not written.
    std::map<std::pair<std::uint32_t, std::uint32_t>, Epoch> generations;
    for (const Inventory& survivor : survivors_) {
        for (const auto& [object, copy] : survivor.copies) {
            if (object.layer != layer.id) continue;
            const Version version = copy.state.version;
            if (object.shard.pool == redundancy.id && coding::object_index(object) == index && version &&
                !coding::is_vacancy(version))
                generations[{object.index % coding::kSlots, coding::stamp_of(version)}] = version.epoch;
            if (object != layer.object(index, buckets)) continue;
            for (const BlockInfo& block : copy.blocks) {
                const auto reference = coding::Reference::unpack(block.checksum);
                if (block.state == BlockState::coded)
                    generations.try_emplace({reference.slot, reference.stamp}, layer.born);
            }
        }
    }
    return std::ranges::any_of(generations, [&](const auto& generation) {
        const auto stripe = coding::Stripe::of(layer, index, generation.first.first, buckets);
        unsigned impaired = 0;
        for (unsigned position = 0; position < stripe.code.fragments(); ++position)
            impaired +=
                is_impaired(stripe.fragment(position), generation.first.second, generation.second, redundancy)
                    ? 1
                    : 0;
        return impaired > stripe.code.parity;
    });
}

bool Exposure::is_mendable(const ObjectId& object, std::uint32_t block, std::uint64_t checksum,
                           const Redundancy& redundancy) const {
    const EpochRecord& latest = *records_.back();
    const Holders holders = Placement(latest, redundancy).holders(object.shard.bucket);
    bool has_good_copy = false;
    std::size_t rotten = 0;
    for (const Inventory& survivor : survivors_) {
        const auto copy = survivor.copies.find(object);
        if (copy == survivor.copies.end() || copy->second.blocks[block].checksum != checksum) continue;
        const auto spot = copy->second.spots.find(block);
        if (spot == copy->second.spots.end()) continue;
        rotten += spot->second.damaged ? 1 : 0;
        const bool serves =
            survivor.activations.at(object.shard) == activation_of(survivor.node, object.shard);
        has_good_copy |= !spot->second.damaged && holders.contains(survivor.node) && serves;
    }
    // A stand-in gives its copy up to a full set of holders, none of which knows of its rot.
    std::vector<Member> placed = latest.members;
    placed.insert(placed.end(), latest.leave.begin(), latest.leave.end());
    return has_good_copy &&
           rotten < std::min<std::size_t>(redundancy.copies, count_zones(placed, redundancy.disk_class));
}

}  // namespace sheepfold::sim
