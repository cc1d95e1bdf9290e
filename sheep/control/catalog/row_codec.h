#pragma once

#include <optional>

#include "catalog.pb.h"
#include "control/catalog/catalog.h"

/// The values of the catalog's rows. Those that are malformed by themselves give none.
namespace sheepfold::catalog {

/// None for plain copies, which are written as in the first release.
std::optional<pb::Pools> pools_of(const Scheme& scheme);
/// No scheme if it is malformed.
Scheme scheme_from(unsigned copies, const pb::Pools& pools);
pb::Redundancy to_proto(const Redundancy& pool);
std::optional<Redundancy> from_proto(const pb::Redundancy& pool);
pb::Vdi to_proto(const Vdi& vdi);
pb::Layer to_proto(const Layer& layer);
pb::Gap to_proto(const Gap& gap);
pb::Client to_proto(const Client& client);
pb::LogEntry to_proto(const LogEntry& entry);
pb::LockHolder to_proto(const LockHolder& holder);

std::optional<Vdi> from_proto(const pb::Vdi& vdi);
std::optional<Layer> from_proto(const pb::Layer& layer);
std::shared_ptr<const Gap> from_proto(const pb::Gap& in);
Client from_proto(const pb::Client& client);
LogEntry from_proto(const pb::LogEntry& entry);
LockHolder from_proto(const pb::LockHolder& holder);

}  // namespace sheepfold::catalog
