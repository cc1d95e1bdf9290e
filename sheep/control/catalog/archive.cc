#include "control/catalog/archive.h"

#include "control/catalog/codec.h"
#include "control/catalog/rows.h"
#include "control/catalog/whole.h"
#include "proto/convert.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/wire/frame.h"

namespace sheepfold::catalog {
namespace {

constexpr const char* kHeaderKey = "h";
constexpr const char* kTailKey = "t";
constexpr const char* kRingPrefix = "c";
/// Slot 0 takes the whole catalog, which frees the others.
constexpr std::uint64_t kRingSlots = 1024;

std::string bank_prefix(bool second) {
    return second ? "r1" : "r0";
}

std::string ring_key(std::uint64_t sequence) {
    return kRingPrefix + encode_fields(static_cast<std::uint16_t>(sequence % kRingSlots));
}

/// A change that does not follow on is left over from before the catalog was last written.
Result<> replay(const std::string& row, Archive::Contents& contents) {
    const auto entry = wire::parse<pb::OrderedChange>(row);
    if (!entry) return pass_on(entry);
    if (sheepfold::from_proto(entry->position()) != contents.held->next_position()) return {};
    auto next = after_change(*contents.held, entry->change());
    if (!next) return pass_on(next);
    contents.committed = std::exchange(contents.held, std::make_shared<Catalog>(std::move(*next)));
    contents.tail = entry->change();
    return {};
}

Task<Result<Archive::Contents>> load_ring(KeyValue& table) {
    Archive::Contents contents;
    const auto rows = co_await table.scan(kRingPrefix, std::string(), SIZE_MAX);
    if (!rows) co_return pass_on(rows);
    if (rows->empty()) co_return contents;
    auto catalog = decode_whole(rows->front().value);
    if (!catalog) co_return pass_on(catalog);
    contents.committed = contents.held = std::make_shared<Catalog>(std::move(*catalog));
    for (const Row& row : std::span(*rows).subspan(1)) {
        if (auto replayed = replay(row.value, contents); !replayed) co_return pass_on(replayed);
    }
    co_return contents;
}

/// The table's thread reads the next rows meanwhile, since there can be millions.
Task<Result<>> load_bank(KeyValue& table, std::string prefix, RowLoader& loader) {
    constexpr std::size_t kRowsAtOnce = 4096;
    auto rows = co_await table.scan(prefix, std::string(), kRowsAtOnce);
    while (rows) {
        std::optional<Task<Result<std::vector<Row>>>> next;
        if (rows->size() == kRowsAtOnce)
            next.emplace(table.scan(prefix, rows->back().key, kRowsAtOnce)).start();
        Result<> loaded;
        for (auto row = rows->begin(); loaded && row != rows->end(); ++row)
            loaded = loader.put(std::string_view(row->key).substr(prefix.size()), row->value);
        if (next) rows = co_await *next;
        if (!next || !loaded) co_return loaded;
    }
    co_return pass_on(rows);
}

}  // namespace

Task<Result<Archive::Contents>> Archive::load(KeyValue& table) {
    std::vector<std::string> keys{kHeaderKey, kTailKey};
    const auto found = co_await table.get(std::move(keys));
    if (!found) co_return pass_on(found);
    if (!found->front()) co_return co_await load_ring(table);
    const auto header = wire::parse<pb::StoredHeader>(*found->front());
    if (!header) co_return pass_on(header);

    RowLoader loader;
    const std::string prefix = bank_prefix(header->second_bank());
    if (auto read = co_await load_bank(table, prefix, loader); !read) co_return pass_on(read);
    auto catalog = std::move(loader).finish(header->header());
    if (!catalog) co_return pass_on(catalog);

    Contents contents;
    contents.committed = contents.held = contents.archive.written_ =
        std::make_shared<Catalog>(std::move(*catalog));
    contents.archive.whole_ = false;
    contents.archive.second_bank_ = header->second_bank();
    if (auto replayed = replay(found->back().value_or(""), contents); !replayed) co_return pass_on(replayed);
    co_return contents;
}

Batch Archive::hold(const CatalogPointer& committed, const Catalog& held, const pb::OrderedChange& change) {
    if (whole_) {
        const std::uint64_t sequence = held.position.sequence;
        return {{ring_key(sequence),
                 sequence % kRingSlots == 0 ? encode_whole(held) : change.SerializeAsString()}};
    }
    // The rows follow one change behind, which spares each commit a write of its own.
    Batch batch = replace(committed, committed->level);
    batch.push_back({kTailKey, change.SerializeAsString()});
    return batch;
}

Batch Archive::replace(const CatalogPointer& catalog, Level level) {
    if (level < kLevel2) return {{ring_key(0), encode_whole(*catalog)}};
    Batch batch;
    const std::string prefix = bank_prefix(second_bank_);
    if (whole_ || (written_->has_vdi_rows() && !catalog->has_vdi_rows())) {
        batch.push_back(RowChange::drop_all(prefix));
        written_ = std::make_shared<Catalog>();
    }
    for_each_changed_row(*catalog, *written_, [&](const std::string& key, const RowValue&, RowValue value) {
        batch.push_back({prefix + key, std::move(value)});
    });
    write_header(catalog, batch);
    return batch;
}

void Archive::write_header(const CatalogPointer& catalog, Batch& batch) {
    if (std::exchange(whole_, false)) batch.push_back(RowChange::drop_all(kRingPrefix));
    pb::StoredHeader header;
    header.set_header(encode_header(*catalog));
    header.set_second_bank(second_bank_);
    batch.push_back({kHeaderKey, header.SerializeAsString()});
    written_ = catalog;
}

Batch Archive::add_to_spare_bank(const pb::CatalogPart& part, bool first) const {
    const std::string prefix = bank_prefix(!second_bank_);
    Batch batch;
    if (first) batch.push_back(RowChange::drop_all(prefix));
    for (const pb::CatalogPart::Row& row : part.rows())
        batch.push_back({prefix + row.key(), row.has_value() ? RowValue(row.value()) : RowValue()});
    return batch;
}

Batch Archive::switch_banks(const CatalogPointer& catalog, const pb::CatalogPart& last_changes) {
    Batch batch = add_to_spare_bank(last_changes, false);
    batch.push_back(RowChange::drop_all(bank_prefix(std::exchange(second_bank_, !second_bank_))));
    write_header(catalog, batch);
    return batch;
}

}  // namespace sheepfold::catalog
