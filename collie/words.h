#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace sheepfold::collie {

template <typename Items>
std::string joined(const Items& items, std::string_view separator = ", ") {
    return fmt::format("{}", fmt::join(items, separator));
}

inline std::string counted(std::uint64_t count, std::string_view one, std::string_view many) {
    return fmt::format("{} {}", count, count == 1 ? one : many);
}

}  // namespace sheepfold::collie
