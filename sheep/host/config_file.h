#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "sheepfold/base/error.h"

namespace sheepfold::host {

struct ConfigEntry {
    /// In lower case and with dashes, however it was typed; a single letter stays as it is.
    std::string name;
    /// "true" for a name that stands alone.
    std::vector<std::string> values;
    std::size_t line = 0;
};

/// Reads NAME = VALUE lines. An error begins with "`path`:LINE: ".
Result<std::vector<ConfigEntry>> parse_config(std::string_view text, std::string_view path);

/// Where in the config file the options were set.
class Origins {
public:
    /// `option` is such as "--port".
    void add(const std::string& option, std::string_view path, std::size_t line);
    /// Puts file and line before a message, if the first option that it names came from there.
    [[nodiscard]] std::string locate(const std::string& message) const;

private:
    std::map<std::string, std::string> places_;
};

}  // namespace sheepfold::host
