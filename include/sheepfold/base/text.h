#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

namespace sheepfold {

inline std::string_view trimmed(std::string_view text) {
    constexpr std::string_view kBlanks = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
    return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

/// Some editors begin a file with one.
inline std::string_view without_byte_order_mark(std::string_view text) {
    constexpr std::string_view kMark = "\xEF\xBB\xBF";
    return text.substr(text.starts_with(kMark) ? kMark.size() : 0);
}

/// A word as a user typed it, trimmed and in lower case.
inline std::string keyword(std::string_view text) {
    std::string word(trimmed(text));
    for (char& letter : word) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    return word;
}

}  // namespace sheepfold
