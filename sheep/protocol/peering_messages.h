#pragma once

#include <functional>

#include "peering.pb.h"
#include "sheepfold/cluster/level.h"
#include "sheepfold/wire/frame.h"

/// Each epoch, leaders ask every member about thousands of shards. From level 2 on, this keeps the messages
/// small.
namespace sheepfold::protocol {

wire::Message encode(pb::Shards request, Level level);
wire::Message encode(pb::Activate request, Level level);
/// Fills in the buckets from their set.
void unpack(pb::Shards& request);

template <typename Proto>
Result<Proto> decode_request(const wire::Message& message) {
    auto request = wire::parse<Proto>(message.head);
    if constexpr (std::is_same_v<Proto, pb::Shards>) {
        if (request) unpack(*request);
    } else if constexpr (std::is_same_v<Proto, pb::Activate>) {
        if (request) unpack(*request->mutable_shards());
    }
    return request;
}

wire::Message encode(pb::Survey answer, const pb::Shards& request);
/// Calls `visit` with each bucket of which the answer tells, and what it says.
Result<> read_survey(const pb::Survey& answer, const pb::Shards& request,
                     const std::function<void(std::uint16_t, const pb::Survey::Shard&)>& visit);

}  // namespace sheepfold::protocol
