#include <algorithm>

#include "sheepfold/base/invariant.h"
#include "storage/store/store.h"

namespace sheepfold::store {
namespace {

std::vector<BlockInfo> infos_of(const std::vector<Entry>& entries) {
    std::vector<BlockInfo> infos(entries.size());
    std::ranges::transform(entries, infos.begin(), &Entry::info);
    return infos;
}

}  // namespace

/// The places are current at the moment of return.
Task<Result<std::vector<Entry>>> Store::locate(ObjectId object, BlockRange range) {
    INVARIANT(range.valid());
    if (failure_) co_return std::unexpected(*failure_);
    std::vector<Entry> entries(range.count);
    if (!table_.find(object).version) co_return entries;

    const std::uint32_t first_page = range.first / kBlocksPerPage;
    std::vector<PageId> ids;
    for (std::uint32_t page = first_page; page * kBlocksPerPage < range.end(); ++page) {
        ids.push_back({.object = object, .number = page});
    }
    const auto pages = co_await index_.pages(std::move(ids));
    if (!pages) {
        stop(pages.error());
        co_return pass_on(pages);
    }
    for (std::uint32_t block = range.first; block < range.end(); ++block) {
        entries[block - range.first] =
            (*pages)[block / kBlocksPerPage - first_page]->entries[block % kBlocksPerPage];
    }
    frozen_.lay_over(object, range, entries);
    active_.lay_over(object, range, entries);
    co_return entries;
}

Task<Result<std::vector<BlockInfo>>> Store::describe(ObjectId object, BlockRange range) {
    const auto entries = co_await locate(object, range);
    if (!entries) co_return pass_on(entries);
    co_return infos_of(*entries);
}

Task<Result<>> Store::read_at(Place place, MutableBytes into) {
    if (place.kind == Place::Kind::journal) return journal_->read(place.block, into);
    return data_.read(place.block * kBlockBytes, into);
}

Task<Result<Blocks>> Store::read(ObjectId object, BlockRange range) {
    const std::shared_ptr<Gate> readers = readers_;
    const Gate::Pass pass(*readers);
    const auto entries = co_await locate(object, range);
    if (!entries) co_return pass_on(entries);
    Blocks blocks{.infos = infos_of(*entries)};
    blocks.data = co_await fetch(*entries);
    if (failure_) co_return std::unexpected(*failure_);
    co_return blocks;
}

Task<Result<Findings>> Store::look_up(ObjectId top, std::span<const LayerId> layers, BlockRange range,
                                      bool with_data, GapFinder lost_in_gap) {
    const std::shared_ptr<Gate> readers = readers_;
    const Gate::Pass pass(*readers);
    Findings findings{.blocks = std::vector<Finding>(range.count)};
    std::vector<Entry> entries(range.count);
    for (const LayerId layer : layers) {
        const BlockRange gap = findings.gap();
        if (gap.count == 0) break;
        const ObjectId object{.shard = top.shard, .layer = layer, .index = top.index};
        const ObjectState state = table_.find(object);
        if (state.lacking()) co_return fail(Code::retry, "the object has not arrived yet");
        const BlockRange part{.first = range.first + gap.first, .count = gap.count};
        Result<std::vector<Entry>> found;
        if (state.version) found = co_await locate(object, part);
        if (!found) co_return pass_on(found);
        // As of the same moment as the entries.
        if (lost_in_gap || !table_.marked().empty()) {
            const ObjectState current = table_.find(object);
            const BlockSet lost =
                current.lost() | set_of({.count = lost_in_gap ? lost_in_gap(object, current.version) : 0});
            for (std::uint32_t i = gap.first; i < gap.end(); ++i)
                findings.blocks[i].lost |= !findings.blocks[i].layer && lost[range.first + i];
        }
        for (std::uint32_t i = gap.first; const Entry& entry : *found) {
            if (Finding& block = findings.blocks[i];
                !block.layer && entry.place.kind != Place::Kind::absent) {
                block = {.info = entry.info(), .layer = layer, .lost = block.lost};
                entries[i] = entry;
            }
            ++i;
        }
    }
    if (with_data) findings.data = co_await fetch(entries);
    if (failure_) co_return std::unexpected(*failure_);
    co_return findings;
}

/// Empty if no entry has data.
Task<Buffer> Store::fetch(std::span<const Entry> entries) {
    if (std::ranges::none_of(entries, &Place::has_data, &Entry::place)) co_return Buffer();
    Buffer data(entries.size() * kBlockBytes);
    std::vector<Task<Result<>>> reads;
    for (std::size_t first = 0, end = 0; first < entries.size(); first = end) {
        const Place place = entries[first].place;
        while (end < entries.size() && entries[end].place == place.plus(end - first)) ++end;
        const MutableBytes into = data.bytes().subspan(first * kBlockBytes, (end - first) * kBlockBytes);
        if (place.has_data()) {
            reads.push_back(read_at(place, into));
        } else {
            fill_zeros(into);
        }
    }
    if (co_await all_succeed(std::move(reads))) co_return data;
    // An unreadable block fails its checksum like any other bad one, and must not take its neighbours along.
    for (std::size_t i = 0; i < entries.size(); ++i) {
        if (!entries[i].place.has_data()) continue;
        if (co_await read_at(entries[i].place, block_at(data, i))) continue;
        fill_zeros(block_at(data, i));
        if (!co_await still_answers()) break;
    }
    co_return data;
}

/// A disk that has gone may come back whole, so its blocks must not pass for bad ones and be given up.
Task<bool> Store::still_answers() {
    const Buffer block(kBlockBytes);
    Result<> outcome = co_await journal_file_.read(0, block.bytes());
    if (outcome) outcome = co_await data_.sync();
    if (!outcome) stop(outcome.error());
    co_return outcome.has_value();
}

}  // namespace sheepfold::store
