#pragma once

#include <string>

#include "catalog.pb.h"
#include "control/catalog/catalog.h"

namespace sheepfold::catalog {

/// Without the rows and their hash.
pb::Catalog header_of(const Catalog& catalog);
/// With that hash, so equal bytes mean equal catalogs.
std::string encode_header(const Catalog& catalog);
/// Replaces all but the rows and their hash.
Result<> take_header(const pb::Catalog& in, Catalog& catalog);

pb::Owner to_proto(const Owner& owner);
Owner from_proto(const pb::Owner& owner);

pb::Claim to_proto(const Claim& claim);
Claim from_proto(const pb::Claim& claim);

pb::Change to_proto(const Change& change);
Result<Change> from_proto(const pb::Change& change);
/// What a change from a disk or a peer makes of a catalog.
Result<Catalog> after_change(Catalog catalog, const pb::Change& change);

}  // namespace sheepfold::catalog
