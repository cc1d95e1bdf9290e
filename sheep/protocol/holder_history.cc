#include "protocol/holder_history.h"

#include "control/membership/absentees.h"

namespace sheepfold::protocol {

/// A member vouches for a shard only if it has every disk on which it may have activated that then.
void HolderHistory::add_member(const Member& member, ShardId shard, Epoch epoch, Fates& fates) const {
    const bool is_lost = std::ranges::any_of(lost_.disks, [&](const auto& lost) {
        return lost->node == member.id && lost->disk.may_have(shard, epoch);
    });
    const bool is_absent = std::ranges::any_of(member.absent_disks, [&](const AbsentDisk& disk) {
        return disk.may_have(shard, epoch) && !lost_.contains(disk.id);
    });
    if (is_absent) fates.absent.insert(member.id);
    fates.any_lost |= is_lost;
    fates.any_present |= !is_absent && !is_lost;
}

HolderHistory::Fates HolderHistory::fates(std::uint16_t bucket, Epoch epoch) {
    Fates result;
    const EpochRecord& then = *log_.at(epoch);
    if (!then.serving) return result;
    const EpochRecord& current = *log_.at(epoch_);
    const Placement& placement = placements_.try_emplace(epoch, then, redundancy_).first->second;
    for (unsigned position = 0; position < redundancy_.width(); ++position) {
        const ShardId shard{
            .pool = redundancy_.id,
            .bucket = static_cast<std::uint16_t>(redundancy_.first_of_group(bucket) + position)};
        const Holders holders = placement.holders(shard.bucket);
        result.could_write = holders.writable;
        for (const Member* holder : holders.nodes) {
            const Member* member = current.member(holder->id);
            // A node in memory that has restarted has forgotten. The shard waits until it is declared lost.
            if (member != nullptr && (!current.parameters.in_memory() || current.includes(*holder))) {
                add_member(*member, shard, epoch, result);
            } else if (lost_.covers(*holder)) {
                result.any_lost = true;
            } else {
                result.absent.insert(holder->id);
            }
        }
    }
    return result;
}

HolderHistory::Fates HolderHistory::whereabouts(std::uint16_t bucket, Epoch written) {
    Fates result;
    const Epoch first = std::max(written, redundancy_.since);
    for (Epoch epoch(epoch_.value - 1); epoch >= first && result.absent.empty(); --epoch.value) {
        Fates then = fates(bucket, epoch);
        result = {.any_lost = result.any_lost || then.any_lost, .absent = std::move(then.absent)};
    }
    return result;
}

NodeSet HolderHistory::keepers(std::uint16_t bucket, std::span<const Member> absent) {
    NodeSet found;
    for (Epoch epoch(epoch_.value - 1); epoch && epoch >= redundancy_.since && found.size() < absent.size();
         --epoch.value) {
        const auto was_member = [&](const Member& node) {
            return log_.at(epoch)->member(node.id) != nullptr;
        };
        if (std::ranges::none_of(absent, was_member)) continue;
        for (const NodeId node : fates(bucket, epoch).absent) {
            if (find_member(absent, node) != nullptr) found.insert(node);
        }
    }
    return found;
}

NodeSet absent_keepers(const membership::EpochLog& log, const catalog::Catalog& catalog, ShardId shard) {
    const auto redundancy = catalog.redundancies.find(shard.pool);
    if (redundancy == catalog.redundancies.end()) return {};
    NodeSet nodes = HolderHistory(log, log.epoch(), redundancy->second, catalog.lost)
                        .keepers(shard.bucket, membership::absentees(log, catalog));
    const ShardId first{.pool = shard.pool, .bucket = redundancy->second.first_of_group(shard.bucket)};
    for (const Member& member : log.latest().members) {
        for (const AbsentDisk& disk : member.absent_disks) {
            const auto next = std::ranges::lower_bound(disk.shards, first);
            if (next != disk.shards.end() && next->packed() < first.packed() + redundancy->second.width() &&
                !catalog.lost.contains(disk.id))
                nodes.insert(member.id);
        }
    }
    return nodes;
}

}  // namespace sheepfold::protocol
