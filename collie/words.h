#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <string>
#include <string_view>

#include "sheepfold/base/ids.h"

namespace sheepfold::collie {

template <typename Items>
std::string joined(const Items& items, std::string_view separator = ", ") {
    return fmt::format("{}", fmt::join(items, separator));
}

inline std::string counted(std::uint64_t count, std::string_view one, std::string_view many) {
    return fmt::format("{} {}", count, count == 1 ? one : many);
}

inline bool is_uuid(std::string_view text) {
    return std::ranges::equal(text, to_string(Uuid()), [](unsigned char letter, char pattern) {
        return pattern == '-' ? letter == '-' : std::isxdigit(letter) != 0;
    });
}

}  // namespace sheepfold::collie
