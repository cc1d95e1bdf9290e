#pragma once

#include "control/catalog/catalog.h"

namespace sheepfold::catalog {

/// Short UTF-8 without control characters. `what` begins the error.
Result<> check_text(std::string_view what, const std::string& text);
/// The same, without '@'.
Result<> check_name(std::string_view what, const std::string& name);
Result<> check_name_free(const Catalog& catalog, const std::string& full_name);

}  // namespace sheepfold::catalog
