#pragma once

#include "admin.pb.h"
#include "command.h"

namespace sheepfold::collie {

Command health_command();

/// The findings behind the status, whichever version the sheep has.
admin::pb::Health findings_of(const admin::pb::ClusterInfo& info);

}  // namespace sheepfold::collie
