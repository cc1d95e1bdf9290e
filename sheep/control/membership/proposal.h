#pragma once

#include <optional>

#include "control/catalog/replicator.h"
#include "control/membership/epoch_log.h"
#include "membership.pb.h"

/// The value that consensus decides: a record, and the catalog that its epoch starts from. From level 2 on
/// the record names that catalog by its hash, and the value only says which change the epoch before ended
/// with. Every voter holds that one, the one before or the one after, since a change is committed only once
/// all members hold it.
namespace sheepfold::membership {

/// `last` is the catalog that the epoch before ends with, and `step` the way to it. Without, it goes whole.
pb::History make_proposal(EpochRecord record, const catalog::Catalog& last, bool forced,
                          const std::optional<pb::CatalogStep>& step);

/// The catalog that `next` starts from. None if this node is too far behind to make it.
std::optional<catalog::Catalog> catalog_for(const EpochRecord& next, const EpochRecord& latest,
                                            const catalog::Replicator& replicator,
                                            const pb::CatalogStep& step);

/// Whether the catalog of a value follows from what is on this node's disk. A voter that accepted any other
/// could let a catalog win that only a dead master had.
bool can_vouch_for(const std::string& value, const EpochLog& log, const catalog::Replicator& replicator);

}  // namespace sheepfold::membership
