#pragma once

#include "coding/policy.h"
#include "volume/shared_vdi.h"

namespace sheepfold::volume {

/// The one who may write to a layer: the owner of its VDI or, for a frozen one, whoever has it as a job.
struct LayerWriter {
    GatewayEpochPointer serving;
    std::shared_ptr<Writer> writer;
    /// Null for a frozen layer.
    std::shared_ptr<SharedVdi> shared;
};

/// Whether every fragment of that object of a coded layer has a holder.
bool can_encode(GatewayEpoch& serving, const catalog::Layer& layer, std::uint32_t index);

/// Gives one object of a coded layer the form that takes least space, as far as that pays, and drops the
/// generations that it no longer refers to. It does nothing while a zone is missing. No read sees a
/// difference, wherever it stops, and no write waits for it.
Task<Result<>> recode(const LayerWriter& as, catalog::Layer layer, std::uint32_t index, coding::Heat heat);

}  // namespace sheepfold::volume
