#include "protocol/shard_map.h"

namespace sheepfold::protocol {

std::vector<Redundancy> ShardMap::learn(const catalog::Catalog& catalog) {
    std::vector<Redundancy> added;
    for (const auto& [id, redundancy] : catalog.redundancies) {
        if (redundancy.since > record_->number || pools_.contains(id)) continue;
        Pool entry{.placement = Placement(*record_, redundancy)};
        entry.buckets.resize(record_->parameters.buckets);
        pools_.emplace(id, std::move(entry));
        added.push_back(redundancy);
    }
    return added;
}

const Holders* ShardMap::holders(ShardId shard) {
    const auto found = pools_.find(shard.pool);
    if (found == pools_.end() || shard.bucket >= found->second.buckets.size()) return nullptr;
    std::optional<Holders>& holders = found->second.buckets[shard.bucket];
    if (!holders) holders = found->second.placement.holders(shard.bucket);
    return &*holders;
}

bool ShardMap::holds(NodeId node, ShardId shard) {
    const Holders* found = holders(shard);
    return found != nullptr && found->contains(node);
}

}  // namespace sheepfold::protocol
