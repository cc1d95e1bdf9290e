#include "storage/store/index.h"

namespace sheepfold::store {
namespace {

enum class Table : std::uint8_t {
    activation = 'a',
    bitmap = 'b',
    clean_stop = 'c',
    object = 'o',
    page = 'p',
    superblock = 's',
    tally = 't'
};

template <typename... Fields>
std::string key_of(Table table, const Fields&... fields) {
    return encode_fields(static_cast<std::uint8_t>(table), fields...);
}

std::string key_of(const PageId& id) {
    return key_of(Table::page, id.object, static_cast<std::uint8_t>(id.number));
}

RowChange row_of(const Superblock& super) {
    return {key_of(Table::superblock), encode_fields(kStoreVersion, super.owner, super.journal_secret,
                                                     super.journal_blocks, super.journal_start)};
}

std::string value_of(const ObjectState& state) {
    Encoder out;
    out.put(state.version, state.wanted);
    if (state.marks) state.marks->encode(out);
    return out.take();
}

bool load_row(const Row& row, ObjectTable& objects, Allocator& allocator, Tallies& tallies) {
    Decoder key(row.key);
    Decoder value(row.value);
    const auto table = static_cast<Table>(key.get<std::uint8_t>());
    if (table == Table::bitmap) return allocator.load_chunk(key.get<std::uint64_t>(), row.value);
    if (table == Table::activation) {
        objects.set_activated(key.get<ShardId>(), value.get<Epoch>());
    } else if (table == Table::tally) {
        const auto shard = key.get<ShardId>();
        tallies[{shard, key.get<LayerId>()}] = value.get<std::uint64_t>();
    } else {
        ObjectState state;
        value.into(state.version, state.wanted);
        if (value.remaining() > 0) state.marks = share(Marks::decode(value));
        objects.set(key.get<ObjectId>(), state);
    }
    return key.complete() && value.complete();
}

}  // namespace

Task<Result<std::optional<Superblock>>> Index::read_superblock() {
    std::vector<std::string> keys{key_of(Table::superblock)};
    const auto values = co_await table_.get(std::move(keys));
    if (!values) co_return pass_on(values);
    const std::optional<std::string>& value = values->front();
    if (!value) co_return std::nullopt;

    Decoder in(*value);
    if (const auto version = in.get<std::uint32_t>(); version != kStoreVersion) {
        co_return fail(Code::failed,
                       "the store has object format version {}; this sheep reads only version {}", version,
                       kStoreVersion);
    }
    Superblock super;
    in.into(super.owner, super.journal_secret, super.journal_blocks, super.journal_start);
    if (!in.complete() || super.journal_blocks == 0) co_return fail(Code::corrupt, "the index is malformed");
    co_return super;
}

Task<Result<>> Index::write_superblock(Superblock superblock) {
    return table_.write({row_of(superblock)});
}

Task<Result<bool>> Index::stopped_cleanly_at(std::uint64_t position) {
    std::vector<std::string> keys{key_of(Table::clean_stop)};
    const auto values = co_await table_.get(std::move(keys));
    if (!values) co_return pass_on(values);
    co_return values->front() == encode_fields(position);
}

Task<Result<>> Index::write_clean_stop(std::optional<std::uint64_t> position) {
    Batch batch{{key_of(Table::clean_stop)}};
    if (position) batch.back().value = encode_fields(*position);
    return table_.write(std::move(batch));
}

Task<Result<>> Index::load(ObjectTable& objects, Allocator& allocator) {
    const auto visit = [&](const Row& row) -> Result<> {
        if (load_row(row, objects, allocator, tallies_)) return {};
        return fail(Code::corrupt, "the index is malformed, or the data file has been cut short");
    };
    for (const Table table : {Table::activation, Table::bitmap, Table::object, Table::tally}) {
        if (auto loaded = co_await for_each_row(table_, key_of(table), visit); !loaded) co_return loaded;
    }
    co_return {};
}

std::size_t Index::PageHash::operator()(const PageId& id) const noexcept {
    return mix(mix(id.object.layer.value) + std::uint64_t{id.object.index} * kPagesPerObject + id.number);
}

PagePointer Index::cached(const PageId& id) {
    const auto found = cache_.find(id);
    if (found == cache_.end()) return nullptr;
    recency_.splice(recency_.end(), recency_, found->second);
    return found->second->second;
}

void Index::remember(const PageId& id, PagePointer page) {
    if (const auto found = cache_.find(id); found != cache_.end()) {
        found->second->second = std::move(page);
        return;
    }
    cache_.emplace(id, recency_.emplace(recency_.end(), id, std::move(page)));
    if (cache_.size() > most_cached_pages_) {
        cache_.erase(recency_.front().first);
        recency_.pop_front();
    }
}

Task<Result<std::vector<PagePointer>>> Index::pages(std::vector<PageId> ids) {
    while (true) {
        std::vector<PagePointer> found;
        std::vector<std::string> keys;
        for (const PageId& id : ids) {
            found.push_back(cached(id));
            if (!found.back()) keys.push_back(key_of(id));
        }
        if (keys.empty()) co_return found;

        const std::uint64_t commits_before = commits_;
        const auto values = co_await table_.get(std::move(keys));
        if (!values) co_return pass_on(values);
        // What was read may be from before that checkpoint.
        if (commits_ != commits_before) continue;

        auto next = values->begin();
        for (std::size_t i = 0; i < ids.size(); ++i) {
            if (found[i]) continue;
            found[i] = empty_page_;
            if (const std::optional<std::string>& value = *next++) {
                const auto page = Page::decode(*value);
                if (!page) co_return pass_on(page);
                found[i] = std::make_shared<Page>(*page);
            }
            remember(ids[i], found[i]);
        }
        co_return found;
    }
}

Task<Result<>> Index::commit(const Superblock& superblock, const Overlay& overlay,
                             const std::vector<std::pair<PageId, PagePointer>>& pages, const Tallies& tallies,
                             Allocator& allocator) {
    Batch batch{row_of(superblock)};
    for (const auto& [shard, epoch] : overlay.activations) {
        batch.push_back({key_of(Table::activation, shard)});
        if (epoch) batch.back().value = encode_fields(epoch);
    }
    for (const std::uint64_t chunk : allocator.take_changed_chunks()) {
        batch.push_back({key_of(Table::bitmap, chunk), allocator.encode_chunk(chunk)});
    }
    for (const auto& [id, object] : overlay.objects) {
        batch.push_back({key_of(Table::object, id)});
        if (object.state.exists()) batch.back().value = value_of(object.state);
    }
    for (const auto& [id, page] : pages) {
        batch.push_back({key_of(id)});
        if (!page->empty()) batch.back().value = page->encode();
    }
    for (const auto& [place, blocks] : tallies) {
        batch.push_back({key_of(Table::tally, place.first, place.second)});
        if (blocks > 0) batch.back().value = encode_fields(blocks);
    }
    if (auto written = co_await table_.write(std::move(batch)); !written) co_return written;

    ++commits_;
    for (const auto& [place, blocks] : tallies) {
        tallies_[place] = blocks;
        if (blocks == 0) tallies_.erase(place);
    }
    for (const auto& [id, page] : pages) remember(id, page->empty() ? empty_page_ : page);
    co_return {};
}

}  // namespace sheepfold::store
