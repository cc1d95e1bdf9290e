#pragma once

#include "storage/replica/replica_epoch.h"

/// Finding and replacing blocks that fail their checksums, in this node's own copies.
namespace sheepfold::replica {

struct Inspection {
    std::uint64_t bytes_read = 0;
    std::vector<std::uint32_t> mended;
    /// Bad here, and left so although a good copy exists.
    std::vector<std::uint32_t> mendable;
    /// Bad on every member.
    std::vector<std::uint32_t> lost;
};

enum class Repair : std::uint8_t { mend, only_report };

/// Reads and verifies part of an object that this node has. Clients may write to it meanwhile.
Task<Result<Inspection>> inspect(ReplicaEpoch& serving, ObjectId object, BlockRange range, Repair repair);

}  // namespace sheepfold::replica
