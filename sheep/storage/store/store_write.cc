#include <algorithm>
#include <numeric>

#include "sheepfold/base/invariant.h"
#include "storage/store/store.h"

namespace sheepfold::store {
namespace {

/// A larger frame would delay its first write for little gain.
constexpr std::uint64_t kGroupBlocks = 256;
constexpr std::size_t kGroupTransactions = 4096;

}  // namespace

Task<Result<>> Store::write(Write write) {
    const std::uint32_t data_blocks = write.data.empty() ? 0 : write.range.count;
    INVARIANT(write.range.valid() &&
              (write.checksums.size() == data_blocks || write.filler == Write::Filler::coded) &&
              write.data.size() == data_blocks * kBlockBytes);
    Queued queued;
    Update& update = queued.transaction.updates.emplace_back();
    update.object = write.object;

    {
        const auto turn = co_await admission_.acquire();
        if (!has_space_for(data_blocks)) {
            if (auto space = co_await wait_for_space(data_blocks); !space) co_return space;
        }
        const auto state = latest_state(write.object, write.follows);
        if (!state) co_return pass_on(state);
        update.state = state->after(write);
        enqueue(queued);
    }

    if (data_blocks > kMaxInlineBlocks) {
        // The data is durable before its record is written, so replay need not check it.
        queued.ready = false;
        std::vector<std::uint32_t> blocks(data_blocks);
        std::iota(blocks.begin(), blocks.end(), write.range.first);
        if (auto placed = co_await place(update, blocks, write.checksums, write.data); !placed) {
            co_return placed;
        }
        queued.ready = true;
    } else if (write.filler == Write::Filler::coded) {
        for (std::uint32_t i = 0; i < write.checksums.size(); ++i) {
            const std::uint64_t change = write.checksums[i];
            const BlockState state = change == Write::kLoseBlock ? BlockState::zero : BlockState::coded;
            if (change != Write::kKeepBlock)
                update.add_marker(write.range.first + i, {.state = state, .checksum = change});
        }
    } else if (write.filler != Write::Filler::unchanged) {
        const Place::Kind marker =
            write.filler == Write::Filler::nothing ? Place::Kind::absent : Place::Kind::zero;
        update.runs.push_back({.range = write.range,
                               .place = Place::at(data_blocks > 0 ? Place::Kind::journal : marker, 0),
                               .checksums = std::move(write.checksums),
                               .data = std::move(write.data)});
        queued_inline_blocks_ += data_blocks;
    }
    co_return co_await finish(queued, write.object);
}

/// With the writes that are queued.
Result<ObjectState> Store::latest_state(const ObjectId& object, Version expected) const {
    if (auto open = takes_changes(); !open) return pass_on(open);
    const auto head = heads_.find(object);
    ObjectState current = head == heads_.end() ? table_.find(object) : head->second.state;
    if (!current.lacking() && current.version == expected) return current;
    return fail(Code::failed, "a write does not follow the object's version {}.{}",
                current.version.epoch.value, current.version.sequence);
}

/// For a change to one object, which `finish` must follow.
void Store::enqueue(Queued& queued) {
    const Update& update = queued.transaction.updates.front();
    Head& head = heads_[update.object];
    head.state = update.state;
    ++head.writes;
    queue_.push_back(&queued);
}

Task<Result<>> Store::finish(Queued& queued, ObjectId object) {
    journal_may_go_on_.notify_all();
    while (!queued.done && !failure_) co_await queued.settled.wait();
    if (const auto head = heads_.find(object); --head->second.writes == 0) heads_.erase(head);
    co_return health();
}

Task<Result<>> Store::stage(Update& update, std::span<const std::uint32_t> blocks,
                            std::span<const std::uint64_t> checksums, Buffer data) {
    INVARIANT(blocks.size() == checksums.size() && data.size() == blocks.size() * kBlockBytes);
    if (auto space = co_await wait_for_space(blocks.size()); !space) co_return space;
    co_return co_await place(update, blocks, checksums, std::move(data));
}

Task<Result<>> Store::place(Update& update, std::span<const std::uint32_t> blocks,
                            std::span<const std::uint64_t> checksums, Buffer data) {
    const std::vector<Span> spans = allocator_.take(blocks.size());
    if (wants_growth()) growth_due_.notify_all();
    const Durability durability = spans.size() == 1 ? Durability::on_return : Durability::at_next_sync;

    std::vector<Bytes> pieces;
    pieces.reserve(spans.size());
    std::vector<Task<Result<>>> writes;
    std::size_t done = 0;
    for (const Span span : spans) {
        pieces.emplace_back(data.bytes().subspan(done * kBlockBytes, span.count * kBlockBytes));
        writes.push_back(data_.write(span.first * kBlockBytes, std::span(&pieces.back(), 1), durability));
        for (std::uint64_t i = 0; i < span.count; ++i, ++done) {
            if (i == 0 || blocks[done] != update.runs.back().range.end()) {
                update.runs.push_back({.range = {.first = blocks[done]},
                                       .place = Place::at(Place::Kind::data_file, span.first + i)});
            }
            ++update.runs.back().range.count;
            update.runs.back().checksums.push_back(checksums[done]);
        }
    }
    auto written = co_await all_succeed(std::move(writes));
    if (written && spans.size() > 1) written = co_await data_.sync();
    if (!written) stop(written.error());
    co_return health();
}

void Store::discard(const Update& update) {
    for (const Run& run : update.runs) {
        if (run.place.kind != Place::Kind::data_file) continue;
        for (std::uint32_t i = 0; i < run.range.count; ++i) allocator_.release(run.place.block + i);
    }
}

Task<Result<>> Store::commit(Transaction transaction) {
    INVARIANT(transaction.inline_blocks() == 0);
    if (Journal::frame_blocks(transaction.encoded_bytes(), 0) > journal_->max_frame_blocks()) {
        for (const Update& update : transaction.updates) discard(update);
        co_return fail(Code::failed, "a change to {} objects does not fit the journal",
                       transaction.updates.size());
    }
    Queued queued;
    queued.transaction = std::move(transaction);
    {
        const auto turn = co_await admission_.acquire();
        if (auto open = takes_changes(); !open) co_return open;
        queue_.push_back(&queued);
    }
    co_return co_await until_journalled(queued);
}

Task<Result<>> Store::sync() {
    {
        const auto turn = co_await admission_.acquire();
        if (queue_.empty()) co_return health();
    }
    co_return co_await append_empty_frame();
}

Task<Result<>> Store::append_empty_frame() {
    Queued queued;
    queue_.push_back(&queued);
    co_return co_await until_journalled(queued);
}

Task<Result<>> Store::until_journalled(Queued& queued) {
    journal_may_go_on_.notify_all();
    while (!queued.done && !failure_) co_await queued.settled.wait();
    co_return health();
}

/// The transactions at the front of the queue that can share a frame now.
std::vector<Store::Queued*> Store::next_group() {
    std::vector<Queued*> group;
    if (overlay_is_full()) return group;
    const std::uint64_t space = std::min(journal_->free_blocks(), journal_->max_frame_blocks());
    std::size_t record_bytes = 0;
    std::uint64_t inline_blocks = 0;
    for (Queued* queued : queue_) {
        if (!queued->ready || group.size() == kGroupTransactions) break;
        record_bytes += queued->transaction.encoded_bytes();
        inline_blocks += queued->transaction.inline_blocks();
        const std::uint64_t blocks = Journal::frame_blocks(record_bytes, inline_blocks);
        if (blocks > space || (blocks > kGroupBlocks && !group.empty())) break;
        group.push_back(queued);
    }
    return group;
}

/// Group commit without a timer: whatever gathers during one write goes into the next.
Task<> Store::run_journal() {
    const Gate::Pass pass(own_tasks_);
    std::vector<Transaction>& transactions = in_frame_;
    while (!failure_) {
        const std::vector<Queued*> group = next_group();
        if (group.empty()) {
            co_await journal_may_go_on_.wait();
            continue;
        }
        for (Queued* queued : group) transactions.push_back(std::move(queued->transaction));
        const auto appended = co_await journal_->append(transactions);
        if (!appended) stop(appended.error());
        if (failure_) co_return;

        last_frame_is_empty_ = std::ranges::all_of(transactions, &Transaction::empty);
        const bool was_empty = active_.empty();
        for (const Transaction& transaction : transactions) {
            queued_inline_blocks_ -= transaction.inline_blocks();
            apply(transaction);
            queue_.front()->done = true;
            queue_.front()->settled.notify_all();
            queue_.pop_front();
        }
        transactions.clear();
        if (was_empty || !frozen_.empty() || checkpoint_pressure() >= 1) checkpoint_due_.notify_all();
        recent_peak_ = std::max(recent_peak_, committed_blocks());
        if (wants_growth()) growth_due_.notify_all();
    }
}

void Store::apply(const Transaction& transaction) {
    table_.apply(transaction);
    active_.apply(transaction);
    applied_position_ = journal_->head();
}

void Store::stop(const Error& cause) {
    if (failure_) return;
    failure_ = Error{Code::failed, cause.message};
    for (Queued* queued : std::exchange(queue_, {})) queued->settled.notify_all();
    checkpointed_.notify_all();
    failed_.notify_all();
    if (options_.on_failure) options_.on_failure(*failure_);
}

Result<> Store::takes_changes() const {
    if (closed_) return fail(Code::unavailable, "the sheep is stopping");
    return health();
}

Result<> Store::health() const {
    if (failure_) return std::unexpected(*failure_);
    return {};
}

}  // namespace sheepfold::store
