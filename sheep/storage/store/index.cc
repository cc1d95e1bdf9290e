#include "storage/store/index.h"

#include <algorithm>

#include "storage/store/index_rows.h"

namespace sheepfold::store {
namespace {

constexpr std::size_t kRowsToWarmAtOnce = 4096;
constexpr std::size_t kBitmapsAtOnce = 1024;

std::unexpected<Error> malformed_index() {
    return fail(Code::corrupt, "the index is malformed, or the data file has been cut short");
}

RowChange row_of(const Superblock& super) {
    return {key_of(RowKind::superblock), encode_fields(super.version, super.owner, super.journal_secret,
                                                       super.journal_blocks, super.journal_start)};
}

std::string value_of(const ObjectState& state) {
    Encoder out;
    out.put(state.version, state.wanted);
    if (state.marks) state.marks->encode(out);
    if (state.unsettled) out.put(std::uint8_t{1});
    return out.take();
}

/// The words of a bitmap are big-endian, with the lowest block in the lowest bit.
void set_bit(std::string& bitmap, std::uint64_t block, bool value) {
    const std::uint64_t bit = block % Allocator::kChunkBlocks;
    char& byte = bitmap[bit / 8 ^ 7U];
    byte = static_cast<char>((byte & ~(1U << bit % 8)) | (value ? 1U << bit % 8 : 0));
}

}  // namespace

Task<Result<std::optional<Superblock>>> Index::read_superblock() {
    std::vector<std::string> keys{key_of(RowKind::superblock)};
    const auto values = co_await table_.get(std::move(keys));
    if (!values) co_return pass_on(values);
    const std::optional<std::string>& value = values->front();
    if (!value) co_return std::nullopt;

    Decoder in(*value);
    Superblock super{.version = in.get<std::uint32_t>()};
    if (super.version < 1 || super.version > kStoreVersion) {
        co_return fail(Code::failed,
                       "the store has object format version {}; this sheep reads only versions up to {}",
                       super.version, kStoreVersion);
    }
    in.into(super.owner, super.journal_secret, super.journal_blocks, super.journal_start);
    if (!in.complete() || super.journal_blocks == 0) co_return fail(Code::corrupt, "the index is malformed");
    co_return super;
}

Task<Result<>> Index::write_superblock(Superblock superblock) {
    return table_.write({row_of(superblock)});
}

Task<Result<bool>> Index::stopped_cleanly_at(std::uint64_t position) {
    std::vector<std::string> keys{key_of(RowKind::clean_stop)};
    const auto values = co_await table_.get(std::move(keys));
    if (!values) co_return pass_on(values);
    co_return values->front() == encode_fields(position);
}

Task<Result<>> Index::write_clean_stop(std::optional<std::uint64_t> position) {
    Batch batch{{key_of(RowKind::clean_stop)}};
    if (position) batch.back().value = encode_fields(*position);
    return table_.write(std::move(batch));
}

Task<Result<>> Index::write_scrub_place(ScrubPlace place) {
    const auto began = static_cast<std::uint64_t>(place.began.time_since_epoch().count());
    return table_.write({{key_of(RowKind::scrub), encode_fields(place.cursor, place.bytes, began,
                                                                std::uint8_t{place.has_finished_one})}});
}

bool Index::load_row(const Row& row, ObjectTable& objects, Allocator& allocator, ScrubPlace& scrub) {
    Decoder key(row.key);
    Decoder value(row.value);
    const auto kind = static_cast<RowKind>(key.get<std::uint8_t>());
    if (kind == RowKind::bitmap) return allocator.load_chunk(key.get<std::uint64_t>(), row.value);
    if (kind == RowKind::activation) {
        objects.set_activated(key.get<ShardId>(), value.get<Epoch>());
    } else if (kind == RowKind::tally) {
        const auto shard = key.get<ShardId>();
        tallies_[{shard, key.get<LayerId>()}] = value.get<std::uint64_t>();
    } else if (kind == RowKind::sharers) {
        sharers_[key.get<std::uint64_t>()] = value.get<std::uint32_t>();
    } else if (kind == RowKind::scrub) {
        value.into(scrub.cursor, scrub.bytes);
        scrub.began = WallTime(WallTime::duration(value.get<std::uint64_t>()));
        scrub.has_finished_one = value.get<std::uint8_t>() != 0;
    } else {
        ObjectState state;
        value.into(state.version, state.wanted);
        if (value.remaining() > 1) state.marks = share(Marks::decode(value));
        state.unsettled = value.remaining() > 0 && value.get<std::uint8_t>() != 0;
        objects.set(key.get<ObjectId>(), state);
    }
    return key.complete() && value.complete();
}

Task<Result<>> Index::load(ObjectTable& objects, Allocator& allocator, ScrubPlace& scrub) {
    const auto visit = [&](const Row& row) -> Result<> {
        if (load_row(row, objects, allocator, scrub)) return {};
        return malformed_index();
    };
    for (const RowKind kind : {RowKind::activation, RowKind::bitmap, RowKind::object, RowKind::sharers,
                               RowKind::tally, RowKind::scrub}) {
        if (auto loaded = co_await for_each_row(table_, key_of(kind), visit); !loaded) co_return loaded;
    }
    co_return co_await warm_cache();
}

Task<Result<>> Index::warm_cache() {
    ObjectId object;
    Extents extents;
    for (std::string after; !cache_.has_dropped_any();) {
        const auto rows = co_await table_.scan(key_of(RowKind::extents), after, kRowsToWarmAtOnce);
        if (!rows) co_return pass_on(rows);
        for (const Row& row : *rows) {
            Decoder key(std::string_view(row.key).substr(1));
            const auto next = key.get<ObjectId>();
            if (next != object && !extents.empty()) remember(object, std::exchange(extents, {}));
            object = next;
            if (!decode_page(row.value, key.get<std::uint8_t>(), extents) || !key.complete())
                co_return malformed_index();
        }
        if (rows->size() < kRowsToWarmAtOnce) {
            if (!extents.empty()) remember(object, std::move(extents));
            is_warm_ = true;
            break;
        }
        after = rows->back().key;
    }
    co_return {};
}

const Extents* Index::cached(const ObjectId& object) {
    const Extents* extents = cache_.find(object);
    return extents == nullptr && has_all_cached() ? &none_ : extents;
}

void Index::remember(const ObjectId& object, Extents extents) {
    if (extents.empty() && has_all_cached()) return cache_.erase(object);
    extents.shrink_to_fit();
    const std::size_t bytes = extents.size() * sizeof(Extent);
    cache_.put(object, std::move(extents), bytes);
}

Task<Result<std::vector<Extents>>> Index::fetch(std::vector<ObjectId> objects) {
    while (true) {
        std::vector<Extents> found(objects.size());
        std::vector<std::size_t> missed;
        std::vector<std::string> keys;
        for (std::size_t i = 0; i < objects.size(); ++i) {
            if (const Extents* extents = cached(objects[i])) {
                found[i] = *extents;
                continue;
            }
            missed.push_back(i);
            for (std::uint32_t page = 0; page < kPagesPerObject; ++page)
                keys.push_back(page_key(objects[i], page));
        }
        if (keys.empty()) co_return found;

        const std::uint64_t commits_before = commits_;
        const auto values = co_await table_.get(std::move(keys));
        if (!values) co_return pass_on(values);
        // What was read may be from before that checkpoint.
        if (commits_ != commits_before) continue;

        auto next = values->begin();
        for (const std::size_t i : missed) {
            for (std::uint32_t page = 0; page < kPagesPerObject; ++page) {
                const std::optional<std::string>& value = *next++;
                if (value && !decode_page(*value, page, found[i])) co_return malformed_index();
            }
            remember(objects[i], found[i]);
        }
        co_return found;
    }
}

/// They are read back, which spares a second bit in memory for every block.
Task<Result<>> Index::add_bitmaps(const IndexChanges& changes, Batch& batch) {
    std::map<std::uint64_t, std::string> bitmaps;
    for (const auto* blocks : {&changes.claimed, &changes.dropped}) {
        for (const std::uint64_t block : *blocks) bitmaps.try_emplace(block / Allocator::kChunkBlocks);
    }
    for (auto first = bitmaps.begin(); first != bitmaps.end();) {
        std::vector<std::string> keys;
        for (auto next = first; next != bitmaps.end() && keys.size() < kBitmapsAtOnce; ++next)
            keys.push_back(key_of(RowKind::bitmap, next->first));
        const auto values = co_await table_.get(std::move(keys));
        if (!values) co_return pass_on(values);
        for (const std::optional<std::string>& value : *values) {
            constexpr std::size_t kBytes = Allocator::kChunkBlocks / 8;
            if (value && value->size() != kBytes) co_return malformed_index();
            first++->second = value.value_or(std::string(kBytes, '\0'));
        }
    }
    for (const std::uint64_t block : changes.claimed)
        set_bit(bitmaps[block / Allocator::kChunkBlocks], block, true);
    for (const std::uint64_t block : changes.dropped)
        set_bit(bitmaps[block / Allocator::kChunkBlocks], block, false);
    for (auto& [chunk, bitmap] : bitmaps)
        batch.push_back({key_of(RowKind::bitmap, chunk), std::move(bitmap)});
    co_return {};
}

Task<Result<>> Index::commit(const Superblock& superblock, const Overlay& overlay,
                             const IndexChanges& changes) {
    Batch batch{row_of(superblock)};
    for (const auto& [shard, epoch] : overlay.activations) {
        batch.push_back({key_of(RowKind::activation, shard)});
        if (epoch) batch.back().value = encode_fields(epoch);
    }
    if (auto added = co_await add_bitmaps(changes, batch); !added) co_return added;
    for (const IndexChanges::Page& page : changes.pages)
        batch.push_back(page_row(page.object, page.number, page.extents));
    for (const auto& [id, object] : overlay.objects) {
        batch.push_back({key_of(RowKind::object, id)});
        if (object.state.exists()) batch.back().value = value_of(object.state);
    }
    for (const auto& [block, count] : changes.sharers) {
        if (count == 0 && !sharers_.contains(block)) continue;
        batch.push_back({key_of(RowKind::sharers, block)});
        if (count > 0) batch.back().value = encode_fields(count);
    }
    for (const auto& [place, blocks] : changes.tallies) {
        batch.push_back({key_of(RowKind::tally, place.first, place.second)});
        if (blocks > 0) batch.back().value = encode_fields(blocks);
    }
    if (auto written = co_await table_.write(std::move(batch)); !written) co_return written;
    take_in(changes);
    co_return {};
}

void Index::take_in(const IndexChanges& changes) {
    ++commits_;
    for (const auto& [place, blocks] : changes.tallies) {
        tallies_[place] = blocks;
        if (blocks == 0) tallies_.erase(place);
    }
    for (const auto& [block, count] : changes.sharers) {
        if (count > 0) {
            sharers_[block] = count;
        } else {
            sharers_.erase(block);
        }
    }
    for (auto next = changes.pages.begin(); next != changes.pages.end();) {
        const ObjectId object = next->object;
        const Extents* old = cached(object);
        Extents extents;
        for (std::uint32_t page = 0; page < kPagesPerObject; ++page) {
            std::span<const Extent> part = old == nullptr ? std::span<const Extent>() : page_of(*old, page);
            if (next != changes.pages.end() && next->object == object && next->number == page)
                part = next++->extents;
            extents.insert(extents.end(), part.begin(), part.end());
        }
        if (old != nullptr) remember(object, std::move(extents));
    }
}

}  // namespace sheepfold::store
