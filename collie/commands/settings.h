#pragma once

#include "command.h"
#include "sheepfold/cluster/settings.h"

namespace sheepfold::collie {

Command get_command();
Command set_command();

/// `value` is as the user typed it.
Result<Report> change_setting(Session& session, const Setting& setting, const std::string& value);

}  // namespace sheepfold::collie
