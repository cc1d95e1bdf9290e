#pragma once

#include "session.h"

namespace sheepfold::collie {

/// Copies part of the session's open VDI to stdout, with zeros for blocks that have no good copy. It lists
/// those, and fails if there are any.
Result<Report> salvage_to_output(Session& session, std::uint64_t offset, std::uint64_t length);

}  // namespace sheepfold::collie
