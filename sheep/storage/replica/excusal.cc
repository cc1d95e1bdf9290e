#include "storage/replica/excusal.h"

#include "base/log.h"

namespace sheepfold::replica {
namespace {

/// Each return and each excusal takes an epoch, so they come ever more slowly.
constexpr Duration kShortestStayOut = 5s;
constexpr Duration kLongestStayOut = 10min;

bool can_be_spared(Term& term, ShardId shard) {
    const auto redundancy = term.catalog().redundancies.find(shard.copies);
    if (redundancy == term.catalog().redundancies.end() || !term.assignment->has(shard)) return false;
    return term.store->table().shard(shard).lacking > 0 &&
           term.map.holders(shard)->nodes.size() > redundancy->second.min_copies;
}

}  // namespace

bool Excusal::ask(Term& term, ShardId shard) {
    if (term.ended || term.level() < kLevel2 || !can_be_spared(term, shard)) return false;
    const std::vector<ShardId>& asked = term.reporter.needs().excused;
    if (std::ranges::binary_search(asked, shard)) return true;

    // All at once, rather than one epoch for each.
    std::set<ShardId> shards(asked.begin(), asked.end());
    for (const auto& [id, state] : term.store->table().shards()) {
        if (can_be_spared(term, id)) shards.insert(id);
    }
    stay_out_ =
        until_ < now() - kLongestStayOut ? kShortestStayOut : std::min(2 * stay_out_, kLongestStayOut);
    until_ = now() + stay_out_;
    log::warning("leaving {} shards to their other holders, since the store has no room to catch up",
                 shards.size());
    term.reporter.set_excused({shards.begin(), shards.end()});
    return true;
}

void Excusal::review(Term& term) {
    const std::uint64_t enough = guest_margin(term.store->capacity_bytes()) + kBlocksPerObject;
    if (term.ended || term.reporter.needs().excused.empty() || now() < until_ || term.store->room() < enough)
        return;
    log::info("taking all shards back, since the store has room again");
    term.reporter.set_excused({});
}

}  // namespace sheepfold::replica
