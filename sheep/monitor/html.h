#pragma once

#include <string>

#include "sheepfold/base/error.h"

namespace sheepfold::monitor {

/// All text that the page's own code did not write goes through here.
std::string escaped(std::string_view text);
std::string date_of(std::int64_t unix_seconds);
std::string note(std::string_view text);
std::string unknown(const Error& cause);

}  // namespace sheepfold::monitor
