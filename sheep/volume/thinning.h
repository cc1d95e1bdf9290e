#pragma once

#include "volume/gateway.h"

namespace sheepfold::volume {

/// The ways by which a layer is read: each from a VDI or snapshot, which others may rest on, down to just
/// above it.
using Branches = std::vector<std::vector<catalog::Layer>>;
Branches branches_of(const catalog::Catalog& catalog, LayerId layer);

/// Drops those blocks of one object of a thinning layer that every branch has overwritten. Code::retry if
/// the branches have changed.
Task<Result<>> thin_object(Gateway& gateway, GatewayEpochPointer serving, Writer& writer,
                           catalog::Layer layer, const Branches& branches, std::uint32_t index);

}  // namespace sheepfold::volume
