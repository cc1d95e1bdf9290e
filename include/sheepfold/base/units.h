#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sheepfold/base/error.h"

namespace sheepfold {

/// A whole decimal number from `min` to `max`. The error quotes the text and gives the range.
Result<std::uint64_t> parse_number(std::string_view text, std::uint64_t min, std::uint64_t max);

/// Bytes from `min` to `max`, written as 4096, 10G, 10gb, "10 GiB" or 1.5T, in powers of 1024.
Result<std::uint64_t> parse_size(std::string_view text, std::uint64_t min, std::uint64_t max);

/// Seconds from `min` to `max`, written as 90, 90s, 15m, 2h, "1h 30min", 7d or 2w.
Result<std::uint64_t> parse_time(std::string_view text, std::uint64_t min, std::uint64_t max);

/// Makes one word of a number and the unit after it, which a shell has split: "10" and "GB", or "size=2" and
/// "T".
std::vector<std::string> with_units_joined(const std::vector<std::string>& words);

/// In its two largest units: "45 s", "2 h 30 min", "7 d".
std::string format_time(std::uint64_t seconds);

/// "512 B", "10 GiB", "1.5 TiB".
std::string format_size(std::uint64_t bytes);

/// Users' text made safe for a log or a terminal: in double quotes, with control characters escaped.
std::string quoted_text(std::string_view text);

}  // namespace sheepfold
