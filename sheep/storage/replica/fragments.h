#pragma once

#include <functional>

#include "coding/gathering.h"
#include "storage/replica/transfer.h"

/// A holder's work on fragments. Each is replaced as a whole, by a higher version, and is made again from the
/// others of its generation where no copy of it is left.
namespace sheepfold::replica {

/// With data it stores a fragment, and without it empties the slot.
Task<wire::Reply> serve_fragment_put(ReplicaEpoch& serving, Write write);
Task<wire::Reply> serve_fragment_query(ReplicaEpoch& serving, coding::FragmentQuery query);

store::Update vacancy(const ObjectId& fragment, Version version);
/// Commits the update if the fragment's state allows it, and otherwise discards it.
Task<Result<>> replace_fragment(ReplicaEpoch& serving, store::Update update,
                                std::function<bool(const ObjectState&)> allows);

/// Like `stage_copy`. What cannot be decoded gives Code::missing, or with `gives_up` is marked as lost.
Task<Result<store::Update>> stage_rebuilt(ReplicaEpoch& serving, ObjectId fragment, Version version,
                                          Reserve reserve, bool gives_up);
/// Decodes the blocks that `pull_blocks` has not got, as far as it can.
Task<Result<>> decode_bad_blocks(ReplicaEpoch& serving, ObjectId fragment,
                                 std::span<const std::uint32_t> blocks,
                                 std::span<const std::uint64_t> checksums, Pulled& pulled);

}  // namespace sheepfold::replica
