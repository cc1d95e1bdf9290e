#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sheepfold::collie {

/// Rows laid out for people, or with -r for scripts: no header, single spaces, bytes and Unix times.
class Table {
public:
    enum class Align : std::uint8_t { left, right };
    struct Column {
        std::string title;
        Align align = Align::left;
    };

    Table(bool raw, std::vector<Column> columns) : raw_(raw), columns_(std::move(columns)) {}

    /// An empty cell is shown as "-".
    void add(std::vector<std::string> cells);
    [[nodiscard]] std::string size_cell(std::uint64_t bytes) const;
    [[nodiscard]] std::string time_cell(std::int64_t unix_seconds) const;
    [[nodiscard]] std::string text() const;

private:
    [[nodiscard]] std::string raw_text() const;
    [[nodiscard]] std::string aligned_text() const;

    bool raw_;
    std::vector<Column> columns_;
    std::vector<std::vector<std::string>> rows_;
};

inline constexpr auto kRight = Table::Align::right;

/// "2026-03-01 10:15:07", in the user's time zone.
std::string local_time(std::int64_t unix_seconds);

}  // namespace sheepfold::collie
