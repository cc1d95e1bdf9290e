#include "monitor/html.h"

#include <fmt/chrono.h>

namespace sheepfold::monitor {

std::string escaped(std::string_view text) {
    std::string safe;
    for (const char letter : text) {
        if (std::string_view("&<>\"'").contains(letter)) {
            safe += fmt::format("&#{};", static_cast<int>(letter));
        } else {
            safe += letter;
        }
    }
    return safe;
}

std::string date_of(std::int64_t unix_seconds) {
    return fmt::format("{:%Y-%m-%d %H:%M:%S}", fmt::localtime(static_cast<std::time_t>(unix_seconds)));
}

std::string note(std::string_view text) {
    return fmt::format("<p class=note>{}</p>\n", escaped(text));
}

std::string unknown(const Error& cause) {
    return note(fmt::format("Not known now: {}.", cause.message));
}

}  // namespace sheepfold::monitor
