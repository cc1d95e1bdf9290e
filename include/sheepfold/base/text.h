#pragma once

#include <array>
#include <cctype>
#include <string>
#include <string_view>

namespace sheepfold {

/// With the no-break spaces that come along when text is copied from a page.
inline constexpr std::array<std::string_view, 8> kBlanks{" ",  "\t", "\r",       "\n",
                                                         "\v", "\f", "\xC2\xA0", "\xE2\x80\xAF"};

/// The length of the blank that `text` begins with, or 0.
inline std::size_t leading_blank(std::string_view text) {
    for (const std::string_view blank : kBlanks) {
        if (text.starts_with(blank)) return blank.size();
    }
    return 0;
}

inline std::size_t trailing_blank(std::string_view text) {
    for (const std::string_view blank : kBlanks) {
        if (text.ends_with(blank)) return blank.size();
    }
    return 0;
}

inline std::string_view trimmed(std::string_view text) {
    while (const std::size_t length = leading_blank(text)) text.remove_prefix(length);
    while (const std::size_t length = trailing_blank(text)) text.remove_suffix(length);
    return text;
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
