#pragma once

#include <optional>

#include "catalog.pb.h"
#include "control/catalog/catalog.h"

/// The values of the catalog's rows. Those that are malformed by themselves give none.
namespace sheepfold::catalog {

pb::Vdi to_proto(const Vdi& vdi);
pb::Layer to_proto(const Layer& layer);
pb::Gap to_proto(const Gap& gap);

std::optional<Vdi> from_proto(const pb::Vdi& vdi);
std::optional<Layer> from_proto(const pb::Layer& layer);
std::shared_ptr<const Gap> from_proto(const pb::Gap& in);

}  // namespace sheepfold::catalog
