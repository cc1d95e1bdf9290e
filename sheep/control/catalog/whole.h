#pragma once

#include <string>

#include "control/catalog/catalog.h"

/// The catalog in one piece: as level 1 stores and sends it, and as a new cluster's first.
namespace sheepfold::catalog {

std::string encode_whole(const Catalog& catalog);
Result<Catalog> decode_whole(const std::string& bytes);

}  // namespace sheepfold::catalog
