#pragma once

#include <span>

#include "volume/writer.h"

namespace sheepfold::volume {

/// Whether the holders can merge the first layer of `chain` into the next without moving a block.
bool may_sink_in_place(const GatewayEpoch& serving, std::span<const catalog::Layer> chain);

/// Does one object's part of the work on the first layer of `chain`, which is sinking or filling. Nobody else
/// may write to that object meanwhile. No read sees a difference, wherever it stops.
Task<Result<>> move_object(const GatewayEpochPointer& serving, Writer& writer,
                           std::span<const catalog::Layer> chain, std::uint32_t index);

}  // namespace sheepfold::volume
