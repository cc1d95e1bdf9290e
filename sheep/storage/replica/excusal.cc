#include "storage/replica/excusal.h"

#include "base/log.h"

namespace sheepfold::replica {
namespace {

/// Each return and each excusal takes an epoch, so they come ever more slowly.
constexpr Duration kShortestStayOut = 5s;
constexpr Duration kLongestStayOut = 10min;

bool can_be_spared(ReplicaEpoch& serving, ShardId shard) {
    const auto redundancy = serving.catalog().redundancies.find(shard.pool);
    if (redundancy == serving.catalog().redundancies.end() || !serving.assignment->has(shard)) return false;
    return serving.store->table().shard(shard).lacking > 0 &&
           serving.map.holders(shard)->nodes.size() > redundancy->second.min_copies;
}

}  // namespace

bool Excusal::ask(ReplicaEpoch& serving, ShardId shard) {
    if (serving.ended || serving.level() < kLevel2 || !can_be_spared(serving, shard)) return false;
    const std::vector<ShardId>& asked = serving.reporter.needs().excused;
    if (std::ranges::binary_search(asked, shard)) return true;

    // All at once, rather than one epoch for each.
    std::set<ShardId> shards(asked.begin(), asked.end());
    for (const auto& [id, state] : serving.store->table().shards()) {
        if (can_be_spared(serving, id)) shards.insert(id);
    }
    stay_out_ =
        until_ < now() - kLongestStayOut ? kShortestStayOut : std::min(2 * stay_out_, kLongestStayOut);
    until_ = now() + stay_out_;
    log::warning("leaving {} shards to their other holders, since the store has no room to catch up",
                 shards.size());
    serving.reporter.set_excused({shards.begin(), shards.end()});
    return true;
}

void Excusal::review(ReplicaEpoch& serving) {
    const std::uint64_t enough = guest_margin(serving.store->capacity_bytes()) + kBlocksPerObject;
    if (serving.ended || serving.reporter.needs().excused.empty() || now() < until_ ||
        serving.store->room() < enough)
        return;
    log::info("taking all shards back, since the store has room again");
    serving.reporter.set_excused({});
}

}  // namespace sheepfold::replica
