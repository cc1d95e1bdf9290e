#pragma once

#include <map>
#include <optional>
#include <vector>

#include "control/catalog/catalog.h"
#include "control/membership/epoch_log.h"

namespace sheepfold::protocol {

/// The holders of every shard in one epoch, each worked out when it is first needed.
class ShardMap {
public:
    explicit ShardMap(membership::RecordPointer record) : record_(std::move(record)) {}

    /// Takes in the pools that have begun since the last call, and returns them.
    std::vector<Redundancy> learn(const catalog::Catalog& catalog);

    [[nodiscard]] const EpochRecord& record() const { return *record_; }
    /// Null for a shard that does not exist in this epoch, as far as this node knows yet.
    const Holders* holders(ShardId shard);
    bool holds(NodeId node, ShardId shard);

private:
    struct Pool {
        Placement placement;
        std::vector<std::optional<Holders>> buckets;
    };

    membership::RecordPointer record_;
    std::map<PoolId, Pool> pools_;
};

}  // namespace sheepfold::protocol
