#include "output/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "output/console.h"
#include "sheepfold/base/invariant.h"
#include "sheepfold/base/units.h"

namespace sheepfold::collie {

void Table::add(std::vector<std::string> cells) {
    INVARIANT(cells.size() == columns_.size());
    for (std::string& cell : cells) {
        if (cell.empty()) cell.push_back('-');
    }
    rows_.push_back(std::move(cells));
}

std::string Table::size_cell(std::uint64_t bytes) const {
    return raw_ ? std::to_string(bytes) : format_size(bytes);
}

std::string Table::time_cell(std::int64_t unix_seconds) const {
    return raw_ ? std::to_string(unix_seconds) : local_time(unix_seconds);
}

std::string Table::text() const {
    return raw_ ? raw_text() : aligned_text();
}

std::string Table::raw_text() const {
    std::string out;
    for (const auto& row : rows_) {
        for (const std::string& cell : row) {
            for (const char letter : cell) {
                if (letter == ' ' || letter == '\\') out += '\\';
                out += letter;
            }
            out += ' ';
        }
        out.back() = '\n';
    }
    return out;
}

std::string Table::aligned_text() const {
    std::vector<std::string> titles;
    std::vector<std::size_t> widths;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
        titles.push_back(columns_[i].title);
        widths.push_back(columns_[i].title.size());
        // No text takes more columns than it has bytes, and fmt pads by columns.
        for (const auto& row : rows_) widths[i] = std::max(widths[i], row[i].size());
    }
    std::string out;
    const auto add_line = [&](const std::vector<std::string>& cells) {
        for (std::size_t i = 0; i < cells.size(); ++i) {
            out += columns_[i].align == Align::right ? fmt::format("{:>{}}  ", cells[i], widths[i])
                                                     : fmt::format("{:<{}}  ", cells[i], widths[i]);
        }
        out.erase(out.find_last_not_of(' ') + 1);
        out += '\n';
    };
    add_line(titles);
    out.pop_back();
    out = styled(out, Style::bold) + '\n';
    for (const auto& row : rows_) add_line(row);
    return out;
}

std::string local_time(std::int64_t unix_seconds) {
    const std::time_t time = unix_seconds;
    std::tm parts{};
    localtime_r(&time, &parts);
    std::array<char, 64> text{};
    return {text.data(), std::strftime(text.data(), text.size(), "%F %T", &parts)};
}

}  // namespace sheepfold::collie
