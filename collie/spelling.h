#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sheepfold::collie {

/// The word that was probably meant, if any is close.
std::optional<std::string> closest_word(std::string_view typed, const std::vector<std::string>& words);

}  // namespace sheepfold::collie
