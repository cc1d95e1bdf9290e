#pragma once

#include "session.h"

namespace sheepfold::collie {

/// What stands for the blocks that would give EIO.
enum class Substitute : std::uint8_t { zeros, older_bytes };

/// Copies part of the session's open VDI to stdout, with zeros for blocks that have no good copy. It lists
/// those, and fails if there are any.
Result<Report> salvage_to_output(Session& session, std::uint64_t offset, std::uint64_t length,
                                 Substitute substitute);

/// A line for each range of a VDI or snapshot that is known to give EIO. None if the sheep cannot say.
std::vector<std::string> describe_lost_ranges(Session& session, const std::string& name);

}  // namespace sheepfold::collie
