#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>

namespace sheepfold::log {

enum class Level : std::uint8_t { debug, info, warning, error };

using Sink = std::function<void(Level, std::string_view)>;

/// Until this is called, messages go nowhere. Only the data thread logs.
void set_sink(Level threshold, Sink sink);
bool enabled(Level level);
void write(Level level, std::string_view message);

template <Level kLevel>
struct Writer {
    template <typename... Args>
    void operator()(fmt::format_string<Args...> format, Args&&... args) const {
        if (enabled(kLevel)) write(kLevel, fmt::format(format, std::forward<Args>(args)...));
    }
};

// NOLINTBEGIN(readability-identifier-naming): they are called like functions.
inline constexpr Writer<Level::debug> debug;
inline constexpr Writer<Level::info> info;
inline constexpr Writer<Level::warning> warning;
inline constexpr Writer<Level::error> error;
// NOLINTEND(readability-identifier-naming)

}  // namespace sheepfold::log
