#include "control/catalog/catch_up.h"

#include <set>

#include "control/catalog/codec.h"

namespace sheepfold::catalog {
namespace {

constexpr std::size_t kMaxRecentKeys = 65536;
constexpr std::size_t kMaxChangedBytes = 4 * kMiB;
constexpr std::size_t kPieceBytes = kMiB;

/// Returns its size.
std::size_t add_row(pb::CatalogPart& part, std::string key, RowValue value) {
    pb::CatalogPart::Row& row = *part.add_rows();
    row.set_key(std::move(key));
    if (value) row.set_value(std::move(*value));
    return row.key().size() + row.value().size();
}

Result<> load_part(const pb::CatalogPart& part, RowLoader& loader) {
    for (const pb::CatalogPart::Row& row : part.rows()) {
        if (auto put = loader.put(row.key(), row.has_value() ? RowValue(row.value()) : RowValue()); !put)
            return put;
    }
    return {};
}

}  // namespace

void RecentChanges::note(const Catalog& before, const Catalog& after) {
    if (before.rows_hash == after.rows_hash) return;
    if (before.has_vdi_rows() && !after.has_vdi_rows()) return forget();
    Entry& entry = entries_.emplace_back(Entry{.hash_before = before.rows_hash});
    for_each_changed_row(after, before, [&entry](std::string key, const RowValue&, const RowValue&) {
        entry.keys.push_back(std::move(key));
    });
    for (keys_ += entry.keys.size(); keys_ > kMaxRecentKeys; entries_.pop_front())
        keys_ -= entries_.front().keys.size();
}

void RecentChanges::forget() {
    entries_.clear();
    keys_ = 0;
}

bool RecentChanges::add_changed_rows(const Catalog& catalog, std::uint64_t since,
                                     pb::CatalogPart& part) const {
    // The earliest, since a row may have come, gone into a piece of a snapshot, and been deleted again.
    auto entry = std::ranges::find(entries_, since, &Entry::hash_before);
    if (entry == entries_.end()) return since == catalog.rows_hash;
    std::set<std::string_view> keys;
    for (; entry != entries_.end(); ++entry) keys.insert(entry->keys.begin(), entry->keys.end());
    std::size_t bytes = 0;
    return std::ranges::all_of(keys, [&](std::string_view key) {
        bytes += add_row(part, std::string(key), find_row(catalog, key));
        return bytes <= kMaxChangedBytes;
    });
}

pb::CatalogPart RecentChanges::answer(const Catalog& catalog, const pb::CatalogWish& wish) const {
    pb::CatalogPart part;
    *part.mutable_wish() = wish;
    if (wish.after().empty() && !wish.from_scratch() && add_changed_rows(catalog, wish.since(), part)) {
        part.set_header(encode_header(catalog));
        return part;
    }
    part.clear_rows();
    std::size_t bytes = 0;
    for_each_row_after(catalog, wish.after(), [&](std::string key, std::string value) {
        bytes += add_row(part, std::move(key), std::move(value));
        return bytes < kPieceBytes;
    });
    part.set_rows_hash(catalog.rows_hash);
    part.set_last_piece(bytes < kPieceBytes);
    return part;
}

pb::CatalogWish Download::wish(const Catalog& committed) const {
    pb::CatalogWish plain;
    plain.set_since(committed.rows_hash);
    return wish_.value_or(plain);
}

bool Download::awaits(const pb::CatalogPart& part, const Catalog& committed) const {
    return part.wish().SerializeAsString() == wish(committed).SerializeAsString();
}

Result<bool> Download::take_piece(const pb::CatalogPart& piece) {
    const bool first = piece.wish().after().empty();
    if (first) {
        snapshot_.emplace();
        wish_.emplace().set_since(piece.rows_hash());
    }
    if (auto loaded = load_part(piece, *snapshot_); !loaded) {
        *this = {};
        return pass_on(loaded);
    }
    wish_->set_after(piece.last_piece() || piece.rows().empty() ? "" : piece.rows().rbegin()->key());
    return first;
}

Result<Catalog> Download::finish(const pb::CatalogPart& part, const Catalog& committed) {
    RowLoader loader = std::exchange(snapshot_, std::nullopt).value_or(RowLoader(committed));
    wish_.emplace().set_from_scratch(true);
    if (auto loaded = load_part(part, loader); !loaded) return pass_on(loaded);
    auto catalog = std::move(loader).finish(part.header());
    if (catalog) wish_.reset();
    return catalog;
}

}  // namespace sheepfold::catalog
