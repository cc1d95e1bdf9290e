#include "sim/world/table.h"

#include <algorithm>

namespace sheepfold::sim {

Task<Result<std::vector<std::optional<std::string>>>> SimTable::get(std::vector<std::string> keys) {
    co_await sleep_for(drive_.draw_delay());
    std::vector<std::optional<std::string>> values;
    for (const std::string& key : keys) {
        const auto found = rows_.find(key);
        values.push_back(found == rows_.end() ? std::nullopt : std::optional(found->second));
    }
    co_await sleep_for(drive_.draw_delay());
    if (auto read = drive_.try_read(); !read) co_return pass_on(read);
    co_return values;
}

Task<Result<std::vector<Row>>> SimTable::scan(std::string prefix, std::string after, std::size_t limit) {
    co_await sleep_for(drive_.draw_delay());
    std::vector<Row> found;
    for (auto row = after < prefix ? rows_.lower_bound(prefix) : rows_.upper_bound(after);
         row != rows_.end() && row->first.starts_with(prefix) && found.size() < limit; ++row) {
        found.push_back({.key = row->first, .value = row->second});
    }
    co_await sleep_for(drive_.draw_delay());
    if (auto read = drive_.try_read(); !read) co_return pass_on(read);
    co_return found;
}

Task<Result<>> SimTable::write(Batch batch) {
    // Writes that wait for each other sit out a stall together.
    const Duration delay = drive_.draw_delay();
    const Duration stall = std::max(drive_.stalled_until - drive_.world.now(), Duration());
    busy_until_ = std::max(busy_until_, now() + stall) + (delay - stall);
    const Instant effect = std::exchange(busy_until_, busy_until_ + drive_.latency.draw(drive_.world.dice()));
    const Instant end = busy_until_;
    co_await Waiter(nullptr, effect);
    if (!health_) co_return health_;
    const Result<> outcome = health_ = drive_.try_sync();
    if (!outcome && drive_.world.dice().one_in(2)) batch.clear();
    apply_to(rows_, std::move(batch));
    co_await Waiter(nullptr, end);
    co_return outcome;
}

void SimTable::reopen() {
    busy_until_ = {};
    health_ = {};
}

}  // namespace sheepfold::sim
