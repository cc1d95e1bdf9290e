#pragma once

#include "common.pb.h"
#include "sheepfold/base/ids.h"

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

}  // namespace sheepfold
