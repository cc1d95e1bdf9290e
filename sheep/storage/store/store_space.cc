#include <algorithm>

#include "base/log.h"
#include "storage/store/store.h"

namespace sheepfold::store {
namespace {

/// Other files come and go without a word.
constexpr Duration kAskFileSystemEvery = 1s;

constexpr std::uint64_t minus(std::uint64_t amount, std::uint64_t part) {
    return amount - std::min(amount, part);
}

}  // namespace

std::uint64_t Store::committed_blocks() const {
    return allocator_.taken() + queued_inline_blocks_ + active_.inline_blocks + frozen_.inline_blocks;
}

std::uint64_t Store::data_limit() const {
    return std::min(geometry_.data, file_system_blocks_);
}

std::uint64_t Store::usable_bytes() const {
    const std::uint64_t data = std::max(file_system_blocks_, committed_blocks());
    if (data >= geometry_.data) return capacity_bytes();
    return std::min(capacity_bytes(),
                    (geometry_.journal + data + data / Geometry::kIndexShare) * kBlockBytes);
}

std::uint64_t Store::room() const {
    return minus(data_limit(), committed_blocks() + geometry_.reserve);
}

std::uint64_t Store::room_with_half_reserve() const {
    return minus(std::max(data_limit(), allocator_.size()), committed_blocks() + geometry_.reserve / 2);
}

/// Inline blocks count from the start, so that a checkpoint never runs out of space.
bool Store::has_space_for(std::uint64_t blocks) const {
    return blocks == 0 || committed_blocks() + blocks <= allocator_.size();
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
    while (!failure_) {
        const std::uint64_t allowed = data_.size_limit() / kBlockBytes;
        if (!wants_growth()) {
            file_system_blocks_ = allowed;
            file_system_full_ = false;
            co_return;
        }
        std::uint64_t blocks = std::min(geometry_.data, committed_blocks() + geometry_.reserve * 3 / 2);
        if (allowed > allocator_.size()) blocks = std::min(blocks, allowed);
        const auto grown = co_await data_.grow(blocks * kBlockBytes);
        if (grown) {
            allocator_.grow(blocks);
        } else if (grown.error().code != Code::full) {
            stop(grown.error());
        } else {
            // A quota refuses what the file system would allow.
            file_system_blocks_ = std::min(allowed, allocator_.size());
            if (!std::exchange(file_system_full_, true)) log::warning("{}", grown.error().message);
            co_return;
        }
    }
}

Task<> Store::run_growth() {
    const Gate::Pass pass(own_tasks_);
    while (!failure_) {
        if (file_system_full_) {
            co_await sleep_for(kAskFileSystemEvery);
        } else if (!wants_growth()) {
            co_await growth_due_.wait_for(kAskFileSystemEvery);
        }
        co_await grow_data_file();
    }
}

}  // namespace sheepfold::store
