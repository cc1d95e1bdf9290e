#pragma once

#include "api/context.h"

namespace sheepfold::api {

/// Refuses an order for background work that the members cannot carry, or, with Code::full, that would take
/// the guests' margin on one of them. `new_bytes` are those that a restore brings. It goes by each node's
/// share of the shards, so work that it lets through may still stop for lack of room.
Task<Result<>> check_work(Context& context, catalog::Action action, std::uint64_t new_bytes = 0);

/// What guests can write with that many copies until the first member is full.
std::uint64_t writable_bytes(const Context& context, const admin::pb::Usage& usage,
                             const catalog::Scheme& scheme);
/// Code::full unless the other disks, of this node and the rest, have room for what is on this one.
Task<Result<>> check_unplug(Context& context, std::string path);

}  // namespace sheepfold::api
