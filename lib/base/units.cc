#include "sheepfold/base/units.h"

#include "sheepfold/base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

namespace sheepfold {
namespace {

__extension__ using Wide = unsigned __int128;

constexpr std::string_view kPrefixes = "KMGTPE";
constexpr std::size_t kMaxDecimals = 18;

std::optional<std::uint64_t> decimal(std::string_view digits) {
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (error != std::errc() || end != digits.end()) return std::nullopt;
    return value;
}

std::optional<unsigned> shift_of_unit(std::string_view text) {
    std::string unit(text);
    for (char& letter : unit) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    if (unit.empty() || unit == "B") return 0;
    const std::size_t prefix = kPrefixes.find(unit[0]);
    const std::string_view rest = std::string_view(unit).substr(1);
    if (prefix == std::string_view::npos || !(rest.empty() || rest == "B" || rest == "IB")) {
        return std::nullopt;
    }
    return 10 * (prefix + 1);
}

std::optional<Wide> size_in_bytes(std::string_view text) {
    const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
    const auto shift = shift_of_unit(trimmed(text.substr(number.size())));
    const std::size_t point = number.find('.');
    const auto whole = point == 0 ? std::optional<std::uint64_t>(0) : decimal(number.substr(0, point));
    if (!shift || !whole) return std::nullopt;
    const Wide bytes = Wide{*whole} << *shift;
    if (point == std::string_view::npos) return bytes;

    const std::string_view decimals = number.substr(point + 1);
    const auto fraction = decimal(decimals);
    if (!fraction || decimals.size() > kMaxDecimals || (*shift == 0 && *fraction != 0)) return std::nullopt;
    Wide scale = 1;
    for (std::size_t i = 0; i < decimals.size(); ++i) scale *= 10;
    return bytes + ((Wide{*fraction} << *shift) + scale / 2) / scale;
}

struct TimeUnit {
    std::uint64_t seconds;
    std::string_view symbol;
    std::string_view word;
};
constexpr std::array<TimeUnit, 5> kTimeUnits{{{604800, "w", "weeks"},
                                              {86400, "d", "days"},
                                              {3600, "h", "hours"},
                                              {60, "min", "minutes"},
                                              {1, "s", "seconds"}}};

std::optional<Wide> time_in_seconds(std::string_view text) {
    if (const auto plain = decimal(text)) return *plain;
    std::optional<Wide> total;
    for (std::uint64_t smaller_than = UINT64_MAX; !text.empty();) {
        const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
        text = trimmed(text.substr(number.size()));
        const std::string_view name = text.substr(0, text.find_first_of("0123456789. "));
        text = trimmed(text.substr(name.size()));
        const auto* unit = std::ranges::find_if(kTimeUnits, [name](const TimeUnit& one) {
            return one.word.starts_with(name) ||
                   (name.ends_with('s') && name.size() == 4 && one.word.starts_with(name.substr(0, 3))) ||
                   (one.symbol == "h" && (name == "hr" || name == "hrs"));
        });
        double amount = 0;
        const auto [end, error] = std::from_chars(number.begin(), number.end(), amount);
        if (name.empty() || unit == kTimeUnits.end() || unit->seconds >= smaller_than ||
            error != std::errc() || end != number.end())
            return std::nullopt;
        const double seconds = std::min(amount * static_cast<double>(unit->seconds), 1e19);
        if (std::abs(seconds - std::round(seconds)) > 1e-6) return std::nullopt;
        total = total.value_or(0) + static_cast<std::uint64_t>(std::round(seconds));
        smaller_than = unit->seconds;
    }
    return total;
}

}  // namespace

Result<std::uint64_t> parse_number(std::string_view text, std::uint64_t min, std::uint64_t max) {
    const auto value = decimal(trimmed(text));
    if (value && *value >= min && *value <= max) return *value;
    return fail(Code::invalid, "{} is not a whole number from {} to {}", quoted_text(text), min, max);
}

Result<std::uint64_t> parse_size(std::string_view text, std::uint64_t min, std::uint64_t max) {
    const auto bytes = size_in_bytes(trimmed(text));
    if (bytes && *bytes >= min && *bytes <= max) return static_cast<std::uint64_t>(*bytes);
    return fail(Code::invalid, "{} is not a size from {} to {}{}", quoted_text(text), format_size(min),
                format_size(max), bytes ? "" : "; write it like 4096, 512M, 10GiB or 1.5T");
}

Result<std::uint64_t> parse_time(std::string_view text, std::uint64_t min, std::uint64_t max) {
    const auto seconds = time_in_seconds(keyword(text));
    if (seconds && *seconds >= min && *seconds <= max) return static_cast<std::uint64_t>(*seconds);
    return fail(Code::invalid, "{} is not a time from {} to {}{}", quoted_text(text), format_time(min),
                format_time(max), seconds ? "" : "; write whole seconds like 90, 15m, 2h or 7d");
}

std::vector<std::string> with_units_joined(const std::vector<std::string>& words) {
    std::vector<std::string> joined;
    for (const std::string& word : words) {
        std::string unit = keyword(word);
        if (unit.ends_with("/s")) unit.resize(unit.size() - 2);
        const bool is_unit = !unit.empty() && std::isalpha(static_cast<unsigned char>(unit.front())) != 0 &&
                             (shift_of_unit(unit) || time_in_seconds("1" + unit));
        if (is_unit && !joined.empty() && !joined.back().empty() &&
            std::isdigit(static_cast<unsigned char>(joined.back().back())) != 0) {
            joined.back() += ' ' + word;
        } else {
            joined.push_back(word);
        }
    }
    return joined;
}

std::string format_time(std::uint64_t seconds) {
    const auto* unit =
        std::ranges::find_if(kTimeUnits.begin() + 1, kTimeUnits.end() - 1,
                             [seconds](const TimeUnit& one) { return seconds >= one.seconds; });
    std::string text = fmt::format("{} {}", seconds / unit->seconds, unit->symbol);
    const std::uint64_t rest = seconds % unit->seconds;
    if (rest > 0 && rest >= unit[1].seconds)
        text += fmt::format(" {} {}", rest / unit[1].seconds, unit[1].symbol);
    return text;
}

std::string format_size(std::uint64_t bytes) {
    if (bytes < 1024) return fmt::format("{} B", bytes);
    auto amount = static_cast<double>(bytes) / 1024;
    std::size_t prefix = 0;
    for (; amount >= 1023.95; ++prefix) amount /= 1024;
    std::string number = fmt::format("{:.1f}", amount);
    if (number.ends_with(".0")) number.resize(number.size() - 2);
    return fmt::format("{} {}iB", number, kPrefixes[prefix]);
}

std::string quoted_text(std::string_view text) {
    return fmt::format("{:?}", text);
}

}  // namespace sheepfold
