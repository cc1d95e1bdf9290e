#include "host/config_file.h"

#include <algorithm>

#include "sheepfold/base/text.h"
#include "sheepfold/base/units.h"

namespace sheepfold::host {
namespace {

constexpr std::string_view kQuotes = "\"'`";

/// CLI11's reader knows no line numbers, passes over lines that it cannot read, and cuts a quoted value at
/// '#'.
class ConfigScanner {
public:
    explicit ConfigScanner(std::string_view text) : rest_(without_byte_order_mark(text)) {}

    [[nodiscard]] std::size_t line() const { return line_; }

    /// False at the end of the file.
    bool find_entry() {
        for (skip_blanks(); !rest_.empty(); skip_blanks()) {
            if (!at_line_end() && !rest_.starts_with(';') && keyword(rest_of_line()) != "[default]")
                return true;
            next_line();
        }
        return false;
    }

    Result<ConfigEntry> entry() {
        const std::string typed(rest_of_line());
        ConfigEntry entry{.line = line_};
        const auto name = word("=");
        if (!name) return pass_on(name);
        entry.name = name->size() == 1 ? *name : keyword(*name);
        std::ranges::replace(entry.name, '_', '-');
        if (at_line_end()) {
            entry.values.emplace_back("true");
            return entry;
        }
        if (!take("=")) return fail(Code::invalid, "{} is not NAME = VALUE", quoted_text(typed));
        auto values = !at_bracketed_address() && take("[") ? list() : words();
        if (!values) return pass_on(values);
        entry.values = std::move(*values);
        if (entry.values.empty()) entry.values.emplace_back();
        return entry;
    }

private:
    Result<std::vector<std::string>> words() {
        std::vector<std::string> values;
        while (!at_line_end()) {
            const auto value = word(",");
            if (!value) return pass_on(value);
            values.push_back(*value);
            take(",");
        }
        return values;
    }

    /// It may go on over several lines.
    Result<std::vector<std::string>> list() {
        std::vector<std::string> values;
        while (!take("]")) {
            if (rest_.empty()) return fail(Code::invalid, "the list lacks its ]");
            if (at_line_end()) {
                next_line();
            } else if (!take(",")) {
                const auto value = word(",]");
                if (!value) return pass_on(value);
                values.push_back(*value);
            }
        }
        if (!at_line_end()) return fail(Code::invalid, "there is more after the list");
        return values;
    }

    Result<std::string> word(std::string_view stops) {
        std::string text;
        if (!rest_.empty() && kQuotes.contains(rest_.front())) {
            const std::size_t end = rest_of_line().find(rest_.front(), 1);
            if (end == std::string_view::npos) return fail(Code::invalid, "a quote is not closed");
            text = rest_.substr(1, end - 1);
            rest_.remove_prefix(end + 1);
        } else {
            if (at_bracketed_address()) {
                text = rest_.substr(0, rest_.find(']') + 1);
                rest_.remove_prefix(text.size());
            }
            for (; !at_line_end() && leading_blank(rest_) == 0 && !stops.contains(rest_.front());
                 rest_.remove_prefix(1)) {
                text += rest_.front();
            }
        }
        skip_blanks();
        return text;
    }

    bool take(std::string_view mark) {
        if (!rest_.starts_with(mark)) return false;
        rest_.remove_prefix(mark.size());
        skip_blanks();
        return true;
    }

    void skip_blanks() {
        while (!at_line_end() && leading_blank(rest_) > 0) rest_.remove_prefix(leading_blank(rest_));
    }

    [[nodiscard]] std::string_view rest_of_line() const {
        return rest_.substr(0, rest_.find_first_of("\r\n"));
    }
    [[nodiscard]] bool at_line_end() const {
        return rest_.empty() || std::string_view("\r\n#").contains(rest_.front());
    }

    /// "[::1]:10809" is no list.
    [[nodiscard]] bool at_bracketed_address() const {
        if (!rest_.starts_with('[')) return false;
        return rest_.substr(std::min(rest_.find_first_of("[]\"', \r\n", 1), rest_.size())).starts_with("]:");
    }

    void next_line() {
        rest_.remove_prefix(rest_of_line().size());
        if (rest_.starts_with('\r')) rest_.remove_prefix(1);
        if (rest_.starts_with('\n')) rest_.remove_prefix(1);
        ++line_;
        skip_blanks();
    }

    std::string_view rest_;
    std::size_t line_ = 1;
};

}  // namespace

Result<std::vector<ConfigEntry>> parse_config(std::string_view text, std::string_view path) {
    if (text.contains('\0'))
        return fail(Code::invalid, "{}:1: this is UTF-16, or no text; save it as UTF-8", path);
    std::vector<ConfigEntry> entries;
    for (ConfigScanner scanner(text); scanner.find_entry();) {
        const std::size_t line = scanner.line();
        auto entry = scanner.entry();
        if (!entry) return fail(Code::invalid, "{}:{}: {}", path, line, entry.error().message);
        entries.push_back(std::move(*entry));
    }
    return entries;
}

void Origins::add(const std::string& option, std::string_view path, std::size_t line) {
    std::string& place = places_[option];
    place += place.empty() ? fmt::format("{}:{}", path, line) : fmt::format(",{}", line);
}

std::string Origins::locate(const std::string& message) const {
    const std::size_t begin = std::min(message.find("--"), message.size());
    const std::size_t end = message.find_first_not_of("-abcdefghijklmnopqrstuvwxyz", begin);
    const auto place = places_.find(message.substr(begin, end - begin));
    return place == places_.end() ? message : fmt::format("{}: {}", place->second, message);
}

}  // namespace sheepfold::host
