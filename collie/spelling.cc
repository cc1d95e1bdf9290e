#include "spelling.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "sheepfold/base/text.h"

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

std::optional<std::string> closest_word(std::string_view typed, const std::vector<std::string>& words) {
    const std::string wanted = keyword(typed);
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
