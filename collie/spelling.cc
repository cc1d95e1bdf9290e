#include "spelling.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

namespace sheepfold::collie {
namespace {

constexpr std::size_t kMaxTypos = 2;

std::size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : from) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
            diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
        }
    }
    return row.back();
}

}  // namespace

std::string normalized(std::string_view word) {
    constexpr std::string_view kBlanks = " \t\r\n";
    std::string out(word.substr(0, word.find_last_not_of(kBlanks) + 1));
    out.erase(0, out.find_first_not_of(kBlanks));
    for (char& letter : out) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    return out;
}

std::optional<std::string> closest_word(std::string_view typed, const std::vector<std::string>& words) {
    const std::string wanted = normalized(typed);
    std::optional<std::string> best;
    std::size_t fewest = kMaxTypos + 1;
    for (const std::string& word : words) {
        const std::size_t typos = word.starts_with(wanted) ? 0 : edit_distance(wanted, word);
        if (typos < std::min(fewest, wanted.size())) {
            fewest = typos;
            best = word;
        }
    }
    return best;
}

}  // namespace sheepfold::collie
