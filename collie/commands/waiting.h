#pragma once

#include <functional>

#include "admin.pb.h"
#include "session.h"

namespace sheepfold::collie {

Command wait_command();

/// A cluster that runs, with nothing left to copy or free.
struct Calm {
    admin::pb::ClusterInfo info;
    admin::pb::Usage usage;
};

/// Otherwise fails with Code::full if recovery is out of room, or a transient error that says what is
/// awaited. Zero `members` means any number.
Result<Calm> check_calm(Session& session, wire::Deadline deadline, std::uint64_t members = 0);

/// Repeats `look` while it fails for a transient reason. At the deadline, says what that reason was.
Result<Report> poll_until(wire::Deadline deadline, const std::function<Result<Report>()>& look);

std::string out_of_space_warning(const admin::pb::NodeUsage& node);

}  // namespace sheepfold::collie
