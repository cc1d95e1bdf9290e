#include <algorithm>

#include "storage/store/checkpoint.h"
#include "storage/store/store.h"

namespace sheepfold::store {
namespace {

/// These bound the memory of an overlay and its checkpoint: about 100 bytes for a block, 400 for an object.
constexpr std::size_t kCheckpointEntries = 65536;
constexpr std::size_t kCheckpointObjects = 16384;
constexpr Duration kIdleBeforeCheckpoint = 1s;
/// Writes do not wake the loop that waits, so it may take twice as long.
constexpr Duration kIdleBeforeEmptyFrame = 50ms;
constexpr double kCheckpointLead = 1.15;
constexpr double kSmallestStep = 0.001;
constexpr Duration kQuietJournal = 1ms;

}  // namespace

/// How far the changes since the last checkpoint began have come towards needing the next: 1 when they do.
double Store::checkpoint_pressure() const {
    if (checkpoint_wanted_up_to_ > checkpointed_position_) return 1;
    const auto share = [](std::uint64_t amount, std::uint64_t limit) {
        return static_cast<double>(amount) / static_cast<double>(limit);
    };
    return std::max({share(applied_position_ - superblock_.journal_start, geometry_.journal * 9 / 20),
                     share(active_.entry_count, kCheckpointEntries),
                     share(active_.objects.size(), kCheckpointObjects),
                     share(active_.superseded.size(), geometry_.reserve)});
}

/// A checkpoint keeps just ahead of the writes that make the next one due. At full speed it would fill the
/// disk's queue, and every write would wait behind it.
Task<double> Store::pace_checkpoint(double done) {
    while (true) {
        const double goal = checkpoint_pressure() * kCheckpointLead;
        if (goal > done + kSmallestStep) co_return goal;
        const std::uint64_t position = applied_position_;
        co_await checkpoint_due_.wait_for(kQuietJournal);
        if (position == applied_position_ && queue_.empty()) co_return 1;
    }
}

bool Store::overlay_is_full() const {
    return active_.entry_count >= 2 * kCheckpointEntries || active_.objects.size() >= 2 * kCheckpointObjects;
}

Task<Result<>> Store::checkpoint() {
    const std::uint64_t position = checkpoint_wanted_up_to_ = applied_position_;
    checkpoint_due_.notify_all();
    while (checkpointed_position_ < position && !failure_) co_await checkpointed_.wait();
    co_return health();
}

Task<> Store::run_checkpoints() {
    const Gate::Pass pass(own_tasks_);
    while (!failure_) {
        const std::uint64_t position = applied_position_;
        if (position == checkpointed_position_) {
            co_await checkpoint_due_.wait();
            continue;
        }
        if (checkpoint_pressure() < 1) {
            const Instant idle_at =
                now() + (last_frame_is_empty_ ? kIdleBeforeCheckpoint : kIdleBeforeEmptyFrame);
            co_await checkpoint_due_.wait_until(idle_at);
            if (failure_ || applied_position_ != position || now() < idle_at) continue;
            if (!last_frame_is_empty_) {
                // Only a frame after it shows that the last one was whole.
                if (queue_.empty()) (void)co_await append_empty_frame();
                continue;
            }
        }
        if (failure_) break;
        if (auto done = co_await checkpoint_once(); !done) stop(done.error());
    }
}

Task<Result<>> Store::checkpoint_once() {
    frozen_ = std::exchange(active_, {});
    superblock_.journal_start = applied_position_;
    journal_may_go_on_.notify_all();
    co_await outlast_readers();

    Checkpoint checkpoint(frozen_, {index_, allocator_, *journal_, data_, checksums_},
                          [this](double done) { return pace_checkpoint(done); });
    if (auto done = co_await checkpoint.run(superblock_); !done) co_return done;
    frozen_ = {};
    co_await outlast_readers();

    for (const std::uint64_t block : checkpoint.freed()) allocator_.release(block);
    checkpointed_position_ = superblock_.journal_start;
    journal_->release(checkpointed_position_);
    journal_may_go_on_.notify_all();
    checkpointed_.notify_all();
    growth_due_.notify_all();
    co_return {};
}

Task<> Store::outlast_readers() {
    const std::shared_ptr<Gate> earlier = std::exchange(readers_, std::make_shared<Gate>());
    co_await earlier->drained();
}

}  // namespace sheepfold::store
