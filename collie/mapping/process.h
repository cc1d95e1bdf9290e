#pragma once

#include <functional>

#include "mapping/attachment.h"

/// The two lives of a mapper.
namespace sheepfold::collie::mapping {

/// Returns at once, in the parent only. The child logs to syslog, and a signal leaves its device mapped.
Result<> start_background_mapper(Driver& driver, Attachment& attachment);

/// Tells systemd when it is ready, and logs to stderr. SIGTERM and SIGINT unmap the device, unless it is in
/// use.
Result<> run_foreground_mapper(Driver& driver, Attachment& attachment, const std::function<void()>& on_ready);

}  // namespace sheepfold::collie::mapping
