#pragma once

#include <span>

#include "peering.pb.h"
#include "protocol/holder_history.h"
#include "storage/replica/replica_epoch.h"

/// Copying between nodes. Only blocks that differ travel, and each is verified when it arrives.
namespace sheepfold::replica {

enum class Reserve : std::uint8_t { leave_margin, keep, may_use_half, may_use };
/// In blocks.
std::uint64_t room_for_copies(const ReplicaEpoch& serving, Reserve reserve);

/// A member that has some version of an object, and what it has.
struct Original {
    const Member* node = nullptr;
    std::vector<BlockInfo> infos;
    BlockSet lost;
    bool unsettled = false;
};
/// Code::missing if no other member has that version.
Task<Result<Original>> find_original(ReplicaEpoch& serving, ObjectId object, Version version);

/// Stages what this node needs to have `version` of an object. The caller commits or discards the update.
/// Code::missing if no member has that version. Code::exists if this node should keep its own, later version,
/// since going back would replace a good block by a bad one.
Task<Result<store::Update>> stage_copy(ReplicaEpoch& serving, ObjectId object, Version version,
                                       Reserve reserve);

/// `wanted` if any member has it, and otherwise the highest that any has, this node included.
Task<Result<Version>> find_best_version(ReplicaEpoch& serving, ObjectId object, Version wanted);

struct Pulled {
    /// A block for each that was asked for.
    Buffer data;
    /// Positions in the request of which no node has a good copy.
    std::vector<std::size_t> bad;
};

/// Gets blocks with these checksums from whichever members have them, trying `first` before the others.
/// Those of a fragment that none has are decoded.
Task<Result<Pulled>> pull_blocks(ReplicaEpoch& serving, ObjectId object,
                                 std::span<const std::uint32_t> blocks,
                                 std::span<const std::uint64_t> checksums, const Member* first);

/// Of the nodes and disks that are absent and may have that version.
protocol::HolderHistory::Fates whereabouts(ReplicaEpoch& serving, const ObjectId& object, Version version);

Task<wire::Reply> serve_manifest(ReplicaEpoch& serving, const pb::ObjectRequest& request);
Task<wire::Reply> serve_pull(ReplicaEpoch& serving, const pb::ObjectRequest& request);

}  // namespace sheepfold::replica
