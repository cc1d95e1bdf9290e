#include <algorithm>

#include "base/log.h"
#include "storage/store/store.h"

namespace sheepfold::store {
namespace {

/// Other files come and go without a word.
constexpr Duration kAskFileSystemEvery = 1s;
/// Space goes back once it has not been needed for so long.
constexpr Duration kUnneededFor = 10s;
/// Bounds the time that one search for free space holds up the thread: 16 GiB of the file.
constexpr std::uint64_t kChunksToSearch = 512;
/// The file system holds up all I/O on a file while it punches a hole, so that goes in steps, with rests.
constexpr std::uint64_t kBlocksToGiveBackAtOnce = 32 * kMiB / kBlockBytes;
constexpr unsigned kRestFactor = 7;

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
    return minus(std::max(data_limit(), allocator_.backed()), committed_blocks() + geometry_.reserve / 2);
}

/// Inline blocks count from the start, so that a checkpoint never runs out of space.
bool Store::has_space_for(std::uint64_t blocks) const {
    return blocks == 0 || committed_blocks() + blocks <= allocator_.backed();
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
    return allocator_.backed() < std::min(geometry_.data, committed_blocks() + geometry_.reserve);
}

/// Fills a hole, which may be shorter, or else grows the file. The caller holds `growth_`.
Task<Result<Span>> Store::back_more(std::uint64_t blocks) {
    Span span{.first = allocator_.size(), .count = blocks};
    Result<> done;
    if (allocator_.backed() < allocator_.size()) {
        span = allocator_.find_hole(blocks);
        done =
            co_await data_.reserve(span.first * kBlockBytes, span.count * kBlockBytes, Durability::on_return);
        if (done) allocator_.fill_hole(span);
    } else {
        done = co_await checksum_file_.grow(ChecksumFile::bytes_for(span.end()));
        if (done) done = co_await data_.grow(span.end() * kBlockBytes);
        if (done) allocator_.grow(span.end());
    }
    if (done) co_return span;
    if (done.error().code != Code::full) stop(done.error());
    co_return pass_on(done);
}

Task<> Store::grow_data_file() {
    const auto turn = co_await growth_.acquire();
    while (!failure_) {
        std::uint64_t allowed = data_.size_limit() / kBlockBytes;
        // The checksums take their share of what it grows by.
        allowed -= ChecksumFile::bytes_for(minus(allowed, allocator_.size())) / kBlockBytes;
        if (!wants_growth()) {
            file_system_blocks_ = allowed;
            file_system_full_ = false;
            co_return;
        }
        std::uint64_t blocks = std::min(geometry_.data, committed_blocks() + geometry_.reserve * 3 / 2);
        const std::uint64_t backed = allocator_.backed();
        if (allowed > backed) blocks = std::min(blocks, allowed);
        const auto grown = co_await back_more(blocks - backed);
        if (grown || failure_) continue;
        // A quota refuses what the file system would allow.
        file_system_blocks_ = std::min(allowed, backed);
        if (!std::exchange(file_system_full_, true)) log::warning("{}", grown.error().message);
        co_return;
    }
}

/// Which parts of the data file have their space is not stored. If some have not, after `give_space_back` or
/// in a copy made by cp, tar or rsync, all that is spare counts as a hole and the rest is reserved anew.
Task<Result<>> Store::find_holes() {
    if (!data_.has_holes()) co_return {};
    // The file system may not give back what replayed writes, and the next ones, count on.
    const std::uint64_t spare = minus(allocator_.backed(), committed_blocks() + geometry_.reserve * 3 / 2);
    std::vector<Span> holes = allocator_.make_holes(spare, UINT32_MAX);
    std::ranges::sort(holes, {}, &Span::first);
    for (const Span hole : holes) {
        if (!co_await data_.release(hole.first * kBlockBytes, hole.count * kBlockBytes)) break;
    }
    holes.push_back({.first = allocator_.size()});
    for (std::uint64_t from = 0; const Span hole : holes) {
        if (hole.first > from) {
            auto reserved = co_await data_.reserve(from * kBlockBytes, (hole.first - from) * kBlockBytes,
                                                   Durability::at_next_sync);
            // What does not fit counts against the room.
            if (!reserved && reserved.error().code != Code::full) co_return reserved;
        }
        from = hole.end();
    }
    co_return co_await data_.sync();
}

/// Nothing durable refers to a free block, so a crash at any point leaves at worst a hole unmade.
Task<Result<>> Store::give_space_back() {
    for (std::uint64_t searched = 0; searched * Allocator::kChunkBlocks < allocator_.size() && !failure_;) {
        const Instant began = now();
        {
            const auto turn = co_await growth_.acquire();
            if (failure_) break;
            const std::uint64_t kept = std::max(recent_peak_, committed_blocks()) + geometry_.reserve * 3 / 2;
            const std::uint64_t spare = minus(allocator_.backed(), kept);
            if (spare < Allocator::kGranuleBlocks) break;
            const auto holes =
                allocator_.make_holes(std::min(spare, kBlocksToGiveBackAtOnce), kChunksToSearch);
            if (holes.empty()) searched += kChunksToSearch;
            for (const Span hole : holes) {
                if (auto done = co_await data_.release(hole.first * kBlockBytes, hole.count * kBlockBytes);
                    !done)
                    co_return done;
            }
        }
        if (!failure_) co_await failed_.wait_for((now() - began) * kRestFactor + 1ms);
    }
    co_return {};
}

Task<> Store::run_shrinking() {
    const Gate::Pass pass(own_tasks_);
    while (!failure_) {
        recent_peak_ = committed_blocks();
        co_await failed_.wait_for(kUnneededFor);
        if (const auto done = co_await give_space_back(); !done) {
            log::warning("{}; freed space stays with the store", done.error().message);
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
