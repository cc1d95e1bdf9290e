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

void Store::lay_over(const Extents& extents, const ObjectId& object, BlockRange range,
                     std::span<Entry> entries) const {
    spell_out(extents, range, entries);
    frozen_.lay_over(object, range, entries);
    active_.lay_over(object, range, entries);
}

bool Store::locate_now(const ObjectId& object, BlockRange range, std::span<Entry> entries) {
    const Extents* extents = index_.cached(object);
    if (extents != nullptr) lay_over(*extents, object, range, entries);
    return extents != nullptr;
}

Task<Result<>> Store::locate_slowly(ObjectId object, BlockRange range, std::span<Entry> entries) {
    std::vector<ObjectId> objects{object};
    const auto extents = co_await index_.fetch(std::move(objects));
    if (extents) {
        lay_over(extents->front(), object, range, entries);
    } else {
        stop(extents.error());
    }
    co_return health();
}

/// The places are current at the moment of return.
Task<Result<std::vector<Entry>>> Store::locate(ObjectId object, BlockRange range) {
    INVARIANT(range.valid());
    if (failure_) co_return std::unexpected(*failure_);
    std::vector<Entry> entries(range.count);
    if (!table_.find(object).version || locate_now(object, range, entries)) co_return entries;
    if (auto found = co_await locate_slowly(object, range, entries); !found) co_return pass_on(found);
    co_return entries;
}

Task<Result<bool>> Store::is_empty(ObjectId object) {
    const auto entries = co_await locate(object, kWholeObject);
    if (!entries) co_return pass_on(entries);
    co_return std::ranges::all_of(*entries,
                                  [](const Entry& entry) { return entry.place.kind == Place::Kind::absent; });
}

Task<Result<std::vector<BlockInfo>>> Store::describe(ObjectId object, BlockRange range) {
    const std::shared_ptr<Gate> readers = readers_;
    const Gate::Pass pass(*readers);
    auto entries = co_await locate(object, range);
    if (!entries) co_return pass_on(entries);
    Located located{.top = object, .first = range.first, .entries = std::move(*entries)};
    co_await fetch_checksums(located);
    if (failure_) co_return std::unexpected(*failure_);
    co_return infos_of(located.entries);
}

Task<Result<>> Store::read_at(Place place, MutableBytes into) {
    if (place.kind == Place::Kind::journal) return journal_->read(place.block, into);
    return data_.read(place.block * kBlockBytes, into);
}

Task<Result<Blocks>> Store::read(ObjectId object, BlockRange range) {
    const std::shared_ptr<Gate> readers = readers_;
    const Gate::Pass pass(*readers);
    auto entries = co_await locate(object, range);
    if (!entries) co_return pass_on(entries);
    Located located{.top = object, .first = range.first, .entries = std::move(*entries)};
    Buffer data = co_await fetch(located);
    if (failure_) co_return std::unexpected(*failure_);
    co_return Blocks{.infos = infos_of(located.entries), .data = std::move(data)};
}

Task<Result<Findings>> Store::look_up(ObjectId top, std::span<const LayerId> layers, BlockRange range,
                                      bool with_data, GapFinder lost_in_gap) {
    const std::shared_ptr<Gate> readers = readers_;
    const Gate::Pass pass(*readers);
    Findings findings{.blocks = std::vector<Finding>(range.count)};
    Located located{.top = top,
                    .first = range.first,
                    .entries = std::vector<Entry>(range.count),
                    .layers = findings.blocks};
    std::vector<Entry> found;
    for (const LayerId layer : layers) {
        const BlockRange gap = findings.gap();
        if (gap.count == 0 || failure_) break;
        const ObjectId object{.shard = top.shard, .layer = layer, .index = top.index};
        const ObjectState state = table_.find(object);
        if (state.lacking()) co_return fail(Code::retry, "the object has not arrived yet");
        const BlockRange part{.first = range.first + gap.first, .count = gap.count};
        found.assign(state.version ? gap.count : 0, Entry());
        if (state.version && !locate_now(object, part, found))
            (void)co_await locate_slowly(object, part, found);
        // As of the same moment as the entries.
        if (lost_in_gap || !table_.marked().empty()) {
            const ObjectState current = table_.find(object);
            const BlockSet lost =
                current.lost() | set_of({.count = lost_in_gap ? lost_in_gap(object, current.version) : 0});
            for (std::uint32_t i = gap.first; i < gap.end(); ++i)
                findings.blocks[i].lost |= !findings.blocks[i].layer && lost[range.first + i];
        }
        for (std::uint32_t i = gap.first; const Entry& entry : found) {
            if (Finding& block = findings.blocks[i];
                entry.place.kind != Place::Kind::absent && !block.layer) {
                block = {.info = entry.info(), .layer = layer, .lost = block.lost};
                if (entry.place.has_data()) block.info.checksum = 0;
                located.entries[i] = entry;
            }
            ++i;
        }
    }
    if (with_data && !failure_) {
        findings.data = co_await fetch(located);
        for (std::uint32_t i = 0; i < range.count; ++i) findings.blocks[i].info = located.entries[i].info();
    }
    if (failure_) co_return std::unexpected(*failure_);
    co_return findings;
}

/// A failure ends the store: without its checksum, not even another copy of a block could be recognised.
Task<> Store::fetch_checksums(Located& located) {
    std::vector<Entry>& entries = located.entries;
    const auto take = [&](std::uint32_t i, std::uint64_t stored) {
        ObjectId object = located.top;
        if (!located.layers.empty()) object.layer = located.layers[i].layer;
        entries[i].checksum = rekeyed(stored, object, located.first + i, entries[i].origin);
    };
    std::vector<std::uint32_t> positions;
    std::vector<ChecksumFile::Item> missing;
    for (std::uint32_t i = 0; i < entries.size(); ++i) {
        if (entries[i].place.kind != Place::Kind::settled) continue;
        if (const auto stored = checksums_.cached(entries[i].place.block)) {
            take(i, *stored);
        } else {
            positions.push_back(i);
            missing.push_back({.block = entries[i].place.block});
        }
    }
    if (missing.empty()) co_return;
    if (auto done = co_await checksums_.read(missing); !done) co_return stop(done.error());
    for (std::size_t k = 0; k < missing.size(); ++k) take(positions[k], missing[k].checksum);
}

Task<Result<>> Store::carry_out(const ReadPlan& plan, const ReadPlan::Read& read,
                                std::span<const Entry> entries, const Buffer& into) {
    const std::size_t bytes = read.blocks * kBlockBytes;
    if (read.is_direct)
        co_return co_await read_at(read.from,
                                   into.bytes().subspan(plan.order[read.first] * kBlockBytes, bytes));
    const Buffer stretch(bytes);
    if (auto done = co_await read_at(read.from, stretch.bytes()); !done) co_return done;
    for (const std::uint32_t i : std::span(plan.order).subspan(read.first, read.end - read.first))
        copy_bytes(block_at(stretch, entries[i].place.block - read.from.block), block_at(into, i));
    co_return {};
}

/// With the checksums. Empty if no entry has data.
Task<Buffer> Store::fetch(Located& located) {
    const std::span<const Entry> entries = located.entries;
    if (std::ranges::none_of(entries, &Place::has_data, &Entry::place)) co_return Buffer();
    Buffer data(entries.size() * kBlockBytes);
    Task<> checksums = fetch_checksums(located);
    checksums.start();
    Result<> outcome;
    if (entries.size() == 1) {
        outcome = co_await read_at(entries.front().place, data.bytes());
    } else {
        for (std::size_t i = 0; i < entries.size(); ++i) {
            if (!entries[i].place.has_data()) fill_zeros(block_at(data, i));
        }
        const ReadPlan plan(entries);
        std::vector<Task<Result<>>> reads;
        reads.reserve(plan.reads.size());
        for (const ReadPlan::Read& read : plan.reads) reads.push_back(carry_out(plan, read, entries, data));
        outcome = co_await all_succeed(std::move(reads));
    }
    co_await checksums;
    if (outcome) co_return data;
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
