#include "storage/store/read_plan.h"

#include <algorithm>

namespace sheepfold::store {
namespace {

/// Reading over so many blocks costs about as much as one more read.
constexpr std::uint64_t kLongestSkip = 3;

}  // namespace

ReadPlan::ReadPlan(std::span<const Entry> entries) {
    const auto spot_of = [entries](std::uint32_t i) {
        return std::pair(entries[i].place.kind == Place::Kind::journal,
                         std::uint64_t{entries[i].place.block});
    };
    order.reserve(entries.size());
    for (std::uint32_t i = 0; i < entries.size(); ++i) {
        if (entries[i].place.has_data()) order.push_back(i);
    }
    if (!std::ranges::is_sorted(order, {}, spot_of)) std::ranges::sort(order, {}, spot_of);
    for (std::size_t k = 0; k < order.size(); ++k) {
        const auto [in_journal, block] = spot_of(order[k]);
        if (k == 0 || spot_of(order[k - 1]).first != in_journal ||
            block > spot_of(order[k - 1]).second + 1 + kLongestSkip) {
            reads.push_back({.from = entries[order[k]].place, .first = k});
        } else if (block != spot_of(order[k - 1]).second + 1 || order[k] != order[k - 1] + 1) {
            reads.back().is_direct = false;
        }
        reads.back().blocks = static_cast<std::uint32_t>(block + 1 - reads.back().from.block);
        reads.back().end = k + 1;
    }
}

}  // namespace sheepfold::store
