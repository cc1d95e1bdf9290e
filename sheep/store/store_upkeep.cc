#include <algorithm>

#include "base/log.h"
#include "store/checkpoint.h"
#include "store/store.h"

namespace sheepfold::store {
namespace {

/// Bounds the memory of an overlay: a page takes 1 KiB.
constexpr std::size_t kCheckpointPages = 4608;
constexpr std::size_t kCheckpointObjects = 16384;
constexpr Duration kIdleBeforeCheckpoint = 1s;
constexpr double kCheckpointLead = 1.15;
constexpr double kSmallestStep = 0.001;
constexpr Duration kQuietJournal = 1ms;
constexpr Duration kGrowthRetry = 5s;

constexpr std::uint64_t minus(std::uint64_t amount, std::uint64_t part) {
    return amount - std::min(amount, part);
}

}  // namespace

std::uint64_t Store::committed_blocks() const {
    return allocator_.taken() + queued_inline_blocks_ + active_.inline_blocks + frozen_.inline_blocks;
}

/// Inline blocks count from the start, so that a checkpoint never runs out of space.
bool Store::has_space_for(std::uint64_t blocks) const {
    return blocks == 0 || committed_blocks() + blocks <= std::min(allocator_.size(), geometry_.data);
}

std::uint64_t Store::room_keeping(std::uint64_t reserve) const {
    const std::uint64_t limit =
        file_system_full_ ? std::min(allocator_.size(), geometry_.data) : geometry_.data;
    return minus(limit, committed_blocks() + reserve);
}

Task<> Store::make_room() {
    (void)co_await checkpoint();
    co_await grow_data_file();
}

Task<Result<>> Store::wait_for_space(std::uint64_t blocks) {
    if (!has_space_for(blocks)) co_await grow_data_file();
    if (!has_space_for(blocks)) co_await make_room();
    if (!failure_ && !has_space_for(blocks)) co_return fail(Code::full, "the store is full");
    co_return health();
}

/// The file stays ahead of its contents by the reserve, so a full file system is seen coming.
bool Store::wants_growth() const {
    return allocator_.size() < std::min(geometry_.data, committed_blocks() + geometry_.reserve);
}

Task<> Store::grow_data_file() {
    const auto turn = co_await growth_.acquire();
    while (wants_growth() && !failure_) {
        const std::uint64_t blocks = std::min(geometry_.data, committed_blocks() + geometry_.reserve * 3 / 2);
        const auto grown = co_await data_.grow(blocks * kBlockBytes);
        if (grown) {
            allocator_.grow(blocks);
        } else if (grown.error().code != Code::full) {
            stop(grown.error());
        } else {
            if (!std::exchange(file_system_full_, true)) log::warning("{}", grown.error().message);
            co_return;
        }
    }
    file_system_full_ = false;
}

Task<> Store::run_growth() {
    while (!failure_) {
        if (file_system_full_) {
            co_await sleep_for(kGrowthRetry);
        } else if (!wants_growth()) {
            co_await growth_due_.wait();
        }
        co_await grow_data_file();
    }
}

/// How far the changes since the last checkpoint began have come towards needing the next: 1 when they do.
double Store::checkpoint_pressure() const {
    if (checkpoint_wanted_up_to_ > checkpointed_position_) return 1;
    const auto share = [](std::uint64_t amount, std::uint64_t limit) {
        return static_cast<double>(amount) / static_cast<double>(limit);
    };
    return std::max({share(applied_position_ - superblock_.journal_start, geometry_.journal * 9 / 20),
                     share(active_.page_count, kCheckpointPages),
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
    return active_.page_count >= 2 * kCheckpointPages || active_.objects.size() >= 2 * kCheckpointObjects;
}

Task<Result<>> Store::checkpoint() {
    const std::uint64_t position = checkpoint_wanted_up_to_ = applied_position_;
    checkpoint_due_.notify_all();
    while (checkpointed_position_ < position && !failure_) co_await checkpointed_.wait();
    co_return health();
}

Task<> Store::run_checkpoints() {
    while (!failure_) {
        const std::uint64_t position = applied_position_;
        if (position == checkpointed_position_) {
            co_await checkpoint_due_.wait();
            continue;
        }
        if (checkpoint_pressure() < 1) {
            const Instant idle_at = now() + kIdleBeforeCheckpoint;
            co_await checkpoint_due_.wait_until(idle_at);
            if (applied_position_ != position || now() < idle_at) continue;
        }
        if (auto done = co_await checkpoint_once(); !done) stop(done.error());
    }
}

Task<Result<>> Store::checkpoint_once() {
    frozen_ = std::exchange(active_, {});
    superblock_.journal_start = applied_position_;
    journal_may_go_on_.notify_all();
    co_await outlast_readers();

    Checkpoint checkpoint(frozen_, index_, allocator_, *journal_, data_,
                          [this](double done) { return pace_checkpoint(done); });
    if (auto done = co_await checkpoint.run(superblock_); !done) co_return done;
    frozen_ = {};
    co_await outlast_readers();

    for (const std::uint64_t block : checkpoint.freed()) allocator_.release(block);
    checkpointed_position_ = superblock_.journal_start;
    journal_->release(checkpointed_position_);
    journal_may_go_on_.notify_all();
    checkpointed_.notify_all();
    co_return {};
}

Task<> Store::outlast_readers() {
    const std::shared_ptr<Gate> earlier = std::exchange(readers_, std::make_shared<Gate>());
    co_await earlier->drained();
}

}  // namespace sheepfold::store
