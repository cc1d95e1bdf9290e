#include <algorithm>

#include "sheepfold/base/invariant.h"
#include "store/store.h"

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
    const auto located = co_await locate(object, range);
    if (!located) co_return pass_on(located);
    const std::shared_ptr<Gate> readers = readers_;
    const Gate::Pass pass(*readers);

    const std::vector<Entry>& entries = *located;
    Blocks blocks{.infos = infos_of(entries)};
    if (std::ranges::none_of(entries, &Place::has_data, &Entry::place)) co_return blocks;

    blocks.data = Buffer(entries.size() * kBlockBytes);
    std::vector<Task<Result<>>> reads;
    std::vector<MutableBytes> targets;
    for (std::size_t first = 0, end = 0; first < entries.size(); first = end) {
        const Place place = entries[first].place;
        while (end < entries.size() && entries[end].place == place.plus(end - first)) ++end;
        const MutableBytes into =
            blocks.data.bytes().subspan(first * kBlockBytes, (end - first) * kBlockBytes);
        if (!place.has_data()) {
            fill_zeros(into);
            continue;
        }
        targets.push_back(into);
        reads.push_back(read_at(place, into));
    }
    const auto outcomes = co_await when_all(std::move(reads));
    // An unreadable block fails its checksum like any other bad one, and must not take its neighbours along.
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
        for (MutableBytes rest = targets[i]; !outcomes[i] && !rest.empty();
             rest = rest.subspan(kBlockBytes)) {
            const Place place = entries[(rest.data() - blocks.data.data()) / kBlockBytes].place;
            if (!co_await read_at(place, rest.first(kBlockBytes))) fill_zeros(rest.first(kBlockBytes));
        }
    }
    co_return blocks;
}

}  // namespace sheepfold::store
