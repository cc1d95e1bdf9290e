#pragma once

#include <utility>

#include "common.pb.h"
#include "sheepfold/base/ids.h"
#include "sheepfold/cluster/epoch_record.h"

/// Between our ids and their Protocol Buffers.
namespace sheepfold {

template <typename Tag>
pb::Uuid to_proto(Strong<Tag, Uuid> id) {
    pb::Uuid out;
    out.set_high(id.value.high);
    out.set_low(id.value.low);
    return out;
}

inline Uuid from_proto(const pb::Uuid& id) {
    return {.high = id.high(), .low = id.low()};
}

inline pb::Version to_proto(Version version) {
    pb::Version out;
    out.set_epoch(version.epoch.value);
    out.set_sequence(version.sequence);
    return out;
}

inline Version from_proto(const pb::Version& version) {
    return {.epoch = Epoch(version.epoch()), .sequence = version.sequence()};
}

inline pb::AbsentDisk to_proto(const AbsentDisk& disk) {
    pb::AbsentDisk out;
    *out.mutable_id() = to_proto(disk.id);
    out.set_until(disk.until.value);
    std::uint32_t last = 0;
    for (const ShardId shard : disk.shards)
        out.add_shards(shard.packed() - std::exchange(last, shard.packed()));
    return out;
}

inline AbsentDisk from_proto(const pb::AbsentDisk& in) {
    AbsentDisk disk{.id = DiskId(from_proto(in.id())), .until = Epoch(in.until())};
    std::uint32_t last = 0;
    for (const std::uint32_t step : in.shards()) disk.shards.push_back(ShardId::unpack(last += step));
    if (!std::ranges::is_sorted(disk.shards)) std::ranges::sort(disk.shards);
    return disk;
}

}  // namespace sheepfold
