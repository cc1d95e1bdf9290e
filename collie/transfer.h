#pragma once

#include <cstdint>

#include "session.h"

/// Streams between the standard streams and the session's open VDI, in constant memory.
namespace sheepfold::collie {

Result<> copy_to_output(Session& session, std::uint64_t offset, std::uint64_t length);

/// Copies `limit` bytes, or fewer if the input ends, and returns how many. They are durable by then.
Result<std::uint64_t> copy_from_input(Session& session, std::uint64_t offset, std::uint64_t limit);

}  // namespace sheepfold::collie
