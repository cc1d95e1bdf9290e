#pragma once

#include <string>

#include "catalog.pb.h"
#include "catalog/catalog.h"

namespace sheepfold::catalog {

std::string encode(const Catalog& catalog);
Result<Catalog> decode_catalog(const std::string& bytes);

pb::Claim to_proto(const Claim& claim);
Claim from_proto(const pb::Claim& claim);

pb::Change to_proto(const Change& change);
Result<Change> from_proto(const pb::Change& change);

}  // namespace sheepfold::catalog
