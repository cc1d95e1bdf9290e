#include "storage/store/checkpoint.h"

#include <algorithm>

#include "sheepfold/async/scheduler.h"

namespace sheepfold::store {
namespace {

constexpr std::size_t kObjectsAtOnce = 64;
constexpr std::uint64_t kWindowBlocks = kMiB / kBlockBytes;
/// Enough to keep a disk busy, and few enough that the journal's writes do not queue for long.
constexpr std::size_t kWritesAtOnce = 64;

constexpr std::uint64_t window_of(std::uint64_t position) {
    return position / kWindowBlocks;
}

}  // namespace

template <typename Map, typename Visitor>
Task<Result<>> Checkpoint::with_extents(const Map& objects, Visitor visit) {
    for (auto next = objects.begin(); next != objects.end();) {
        std::vector<ObjectId> ids;
        for (auto last = next; last != objects.end() && ids.size() < kObjectsAtOnce; ++last)
            ids.push_back(last->first);
        const auto found = co_await parts_.index.fetch(std::move(ids));
        if (!found) co_return pass_on(found);
        for (const Extents& extents : *found) {
            (this->*visit)(next->first, next->second, extents);
            ++next;
        }
        co_await breathe();
    }
    co_return soundness_;
}

Task<Result<>> Checkpoint::run(Superblock superblock) {
    count_sharers();
    if (auto planned = co_await with_extents(overlay_.objects, &Checkpoint::plan); !planned)
        co_return planned;
    find_homes();
    if (auto done = co_await with_extents(patches_, &Checkpoint::patch_index); !done) co_return done;
    if (auto moved = co_await move_blocks(); !moved) co_return moved;
    if (auto written = co_await parts_.checksums.write(std::move(checksums_)); !written) co_return written;
    freed_ = overlay_.superseded;
    freed_.insert(freed_.end(), changes_.dropped.begin(), changes_.dropped.end());
    co_return co_await parts_.index.commit(superblock, overlay_, changes_);
}

std::uint32_t& Checkpoint::sharers_of(std::uint64_t block) {
    const auto stored = parts_.index.sharers().find(block);
    return changes_.sharers.try_emplace(block, stored == parts_.index.sharers().end() ? 0 : stored->second)
        .first->second;
}

bool Checkpoint::is_shared(std::uint64_t block) const {
    const auto changed = changes_.sharers.find(block);
    return changed == changes_.sharers.end() ? parts_.index.sharers().contains(block) : changed->second > 0;
}

void Checkpoint::check_taken(std::uint64_t block) {
    if (!parts_.allocator.is_taken(block))
        soundness_ = fail(Code::corrupt, "the index refers to block {}, which is free", block);
}

/// First, so that no object frees or overwrites a block that another has just taken over.
void Checkpoint::count_sharers() {
    for (const auto& [id, dirty] : overlay_.objects) {
        for (const Entry& entry : dirty.entries) {
            if (entry.place.kind != Place::Kind::settled) continue;
            check_taken(entry.place.block);
            ++sharers_of(entry.place.block);
        }
    }
}

void Checkpoint::drop(std::uint64_t block) {
    check_taken(block);
    if (is_shared(block)) {
        --sharers_of(block);
    } else {
        changes_.dropped.push_back(block);
    }
}

void Checkpoint::plan(const ObjectId& object, const Overlay::DirtyObject& dirty, const Extents& old) {
    if (dirty.cleared && !old.empty()) {
        patches_[object].cleared = true;
        for (const Extent& extent : old) {
            for (std::uint32_t i = 0; extent.place().has_data() && i < extent.range().count; ++i)
                drop(extent.place().block + i);
        }
    }
    Patch* patch = nullptr;
    dirty.for_each([&](std::uint32_t block, const Entry& entry) {
        const BlockRange range{.first = block, .count = 1};
        Entry before;
        if (!dirty.cleared) spell_out(old, range, std::span(&before, 1));
        // After a crash the old index counts again, so a block that is shared in either stays as it is.
        if (entry.place.kind == Place::Kind::journal && before.place.has_data() &&
            !parts_.index.sharers().contains(before.place.block) &&
            !changes_.sharers.contains(before.place.block)) {
            // Going back to its old place keeps the object in one piece.
            check_taken(before.place.block);
            moves_.push_back({.from = entry.place.block, .to = before.place.block});
            checksums_.push_back({before.place.block, rekeyed(entry.checksum, object, block, before.origin)});
            return;
        }
        if (before.place.has_data()) drop(before.place.block);
        if (patch == nullptr) patch = &patches_[object];
        if (entry.place.kind == Place::Kind::journal)
            homeless_.push_back({entry, patch, patch->changes.size()});
        if (entry.place.kind == Place::Kind::data_file) {
            changes_.claimed.push_back(entry.place.block);
            checksums_.push_back({entry.place.block, entry.checksum});
        }
        patch->changes.emplace_back(
            range, entry.place.has_data() ? Place::at(Place::Kind::settled, entry.place.block) : entry.place,
            entry.origin);
    });
}

void Checkpoint::find_homes() {
    // Those of one window then go in one write, and still lie in the order of their objects.
    std::ranges::stable_sort(homeless_, {},
                             [](const Homeless& one) { return window_of(one.entry.place.block); });
    auto next = homeless_.begin();
    for (const Span span : parts_.allocator.take(homeless_.size())) {
        for (std::uint64_t block = span.first; block < span.end(); ++block, ++next) {
            moves_.push_back({.from = next->entry.place.block, .to = block});
            checksums_.push_back({block, next->entry.checksum});
            changes_.claimed.push_back(block);
            Extent& change = next->patch->changes[next->change];
            change = {change.range(), Place::at(Place::Kind::settled, block)};
        }
    }
    overlay_.inline_blocks = 0;
}

void Checkpoint::patch_index(const ObjectId& object, const Patch& patch, const Extents& old) {
    const Extents none;
    const Extents extents = patched(patch.cleared ? none : old, patch.changes);
    for (std::uint32_t page = 0; page < kPagesPerObject; ++page) {
        const std::span<const Extent> part = page_of(extents, page);
        if (!std::ranges::equal(part, page_of(old, page)))
            changes_.pages.push_back({object, page, {part.begin(), part.end()}});
    }
    const std::uint64_t before = data_blocks(old);
    const std::uint64_t after = data_blocks(extents);
    if (before == after) return;
    const std::pair place(object.shard, object.layer);
    const auto stored = parts_.index.tallies().find(place);
    std::uint64_t& blocks =
        changes_.tallies.try_emplace(place, stored == parts_.index.tallies().end() ? 0 : stored->second)
            .first->second;
    blocks = blocks + after - std::min(before, blocks);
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
    co_return co_await parts_.data.sync();
}

/// One read of the journal, then writes in the order of the data file, merged where they touch.
Task<Result<>> Checkpoint::move_window(std::span<Move> moves) {
    const std::uint64_t start = moves.front().from;
    const Buffer window((moves.back().from - start + 1) * kBlockBytes);
    if (auto read = co_await parts_.journal.read(start, window.bytes()); !read) co_return read;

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
            writes.push_back(parts_.data.write(moves[first].to * kBlockBytes,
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
