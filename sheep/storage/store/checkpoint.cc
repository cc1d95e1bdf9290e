#include "storage/store/checkpoint.h"

#include <algorithm>

#include "sheepfold/async/scheduler.h"

namespace sheepfold::store {
namespace {

constexpr std::size_t kPagesAtOnce = 256;
constexpr std::uint64_t kWindowBlocks = kMiB / kBlockBytes;
/// Enough to keep a disk busy, and few enough that the journal's writes do not queue for long.
constexpr std::size_t kWritesAtOnce = 64;

constexpr std::uint64_t window_of(std::uint64_t position) {
    return position / kWindowBlocks;
}

}  // namespace

Task<Result<>> Checkpoint::run(Superblock superblock) {
    freed_ = overlay_.superseded;
    if (auto merged = co_await merge_pages(); !merged) co_return merged;
    find_homes();
    if (auto moved = co_await move_blocks(); !moved) co_return moved;
    co_return co_await index_.commit(superblock, overlay_, pages_, tallies_, allocator_);
}

Task<Result<>> Checkpoint::merge_pages() {
    std::vector<PageId> ids;
    std::vector<const Overlay::DirtyPage*> changes;
    for (const auto& [id, object] : overlay_.objects) {
        for (std::uint32_t number = 0; number < kPagesPerObject; ++number) {
            if (!object.pages[number]) continue;
            ids.push_back({.object = id, .number = number});
            changes.push_back(object.pages[number].get());
        }
    }
    for (std::size_t first = 0; first < ids.size(); first += kPagesAtOnce) {
        const auto some = std::span(ids).subspan(first, std::min(kPagesAtOnce, ids.size() - first));
        const auto old_pages = co_await index_.pages(std::vector(some.begin(), some.end()));
        if (!old_pages) co_return pass_on(old_pages);
        for (std::size_t i = 0; i < some.size(); ++i) {
            const Page& old = *(*old_pages)[i];
            auto page = std::make_shared<Page>(old);
            if (auto merged = merge(*page, *changes[first + i]); !merged) co_return merged;
            tally(some[i].object, old.data_blocks(), page->data_blocks());
            if (!page->empty() || !old.empty()) pages_.emplace_back(some[i], std::move(page));
        }
        co_await breathe();
    }
    co_return {};
}

Result<> Checkpoint::merge(Page& page, const Overlay::DirtyPage& dirty) {
    for (std::uint32_t slot = 0; slot < kBlocksPerPage; ++slot) {
        if ((dirty.touched >> slot & 1U) == 0) continue;
        Entry& entry = page.entries[slot];
        const Place old = std::exchange(entry, dirty.page.entries[slot]).place;
        if (old.has_data() && !allocator_.is_taken(old.block)) {
            return fail(Code::corrupt, "the index refers to block {}, which is free",
                        std::uint64_t{old.block});
        }
        if (entry.place.kind == Place::Kind::journal && old.has_data()) {
            // Going back to its old place keeps the object in one piece.
            moves_.push_back({.from = entry.place.block, .to = old.block});
            entry.place = old;
            continue;
        }
        if (entry.place.kind == Place::Kind::journal) homeless_.push_back(&entry);
        if (entry.place.kind == Place::Kind::data_file) allocator_.set_recorded(entry.place.block, true);
        if (old.has_data()) {
            allocator_.set_recorded(old.block, false);
            freed_.push_back(old.block);
        }
    }
    return {};
}

void Checkpoint::tally(const ObjectId& object, std::uint64_t before, std::uint64_t after) {
    if (before == after) return;
    const std::pair place(object.shard, object.layer);
    const auto stored = index_.tallies().find(place);
    std::uint64_t& blocks =
        tallies_.try_emplace(place, stored == index_.tallies().end() ? 0 : stored->second).first->second;
    blocks = blocks + after - std::min(before, blocks);
}

void Checkpoint::find_homes() {
    // Those of one window then go in one write, and still lie in the order of their objects.
    std::ranges::stable_sort(homeless_, {}, [](const Entry* entry) { return window_of(entry->place.block); });
    auto next = homeless_.begin();
    for (const Span span : allocator_.take(homeless_.size())) {
        for (std::uint64_t block = span.first; block < span.first + span.count; ++block) {
            Entry& entry = **next++;
            moves_.push_back({.from = entry.place.block, .to = block});
            entry.place = Place::at(Place::Kind::data_file, block);
            allocator_.set_recorded(block, true);
        }
    }
    overlay_.inline_blocks = 0;
}

Task<Result<>> Checkpoint::move_blocks() {
    if (moves_.empty()) co_return {};
    std::ranges::sort(moves_, {}, &Move::from);
    for (auto first = moves_.begin(); first != moves_.end();) {
        const std::uint64_t end = (window_of(first->from) + 1) * kWindowBlocks;
        const auto last = std::ranges::lower_bound(first, moves_.end(), end, {}, &Move::from);
        if (auto moved = co_await move_window(std::span(first, last)); !moved) co_return moved;
        first = last;
    }
    co_return co_await data_.sync();
}

/// One read of the journal, then writes in the order of the data file, merged where they touch.
Task<Result<>> Checkpoint::move_window(std::span<Move> moves) {
    const std::uint64_t start = moves.front().from;
    const Buffer window((moves.back().from - start + 1) * kBlockBytes);
    if (auto read = co_await journal_.read(start, window.bytes()); !read) co_return read;

    std::ranges::sort(moves, {}, &Move::to);
    std::vector<Bytes> blocks;
    for (const Move& move : moves) blocks.emplace_back(block_at(window, move.from - start));

    for (std::size_t first = 0; first < moves.size();) {
        const auto all = static_cast<double>(moves_.size());
        const double goal = co_await pace_(static_cast<double>(moved_) / all);
        std::vector<Task<Result<>>> writes;
        do {
            std::size_t end = first + 1;
            while (end < moves.size() && moves[end].to == moves[end - 1].to + 1) ++end;
            writes.push_back(data_.write(moves[first].to * kBlockBytes,
                                         std::span(blocks).subspan(first, end - first),
                                         Durability::at_next_sync));
            moved_ += end - first;
            first = end;
        } while (first < moves.size() && writes.size() < kWritesAtOnce &&
                 static_cast<double>(moved_) < goal * all);
        if (auto written = co_await all_succeed(std::move(writes)); !written) co_return written;
    }
    co_return {};
}

}  // namespace sheepfold::store
