#include "control/catalog/rows.h"

#include "control/catalog/codec.h"
#include "control/catalog/row_codec.h"
#include "sheepfold/base/codec.h"
#include "sheepfold/base/hash.h"
#include "sheepfold/wire/frame.h"

namespace sheepfold::catalog {
namespace {

// A key is one of these, a number, and for an attribute its own key or for a client its name.
constexpr std::uint8_t kAttributeRow = 'a';
constexpr std::uint8_t kClientRow = 'c';
constexpr std::uint8_t kLogRow = 'e';
constexpr std::uint8_t kGapRow = 'g';
constexpr std::uint8_t kLayerRow = 'l';
constexpr std::uint8_t kVdiRow = 'v';

struct RowKey {
    explicit RowKey(std::string_view key) {
        Decoder in(key);
        in.into(kind, number);
        valid = in.ok() && (kind == kAttributeRow || (kind == kClientRow && number == 0) || in.complete());
        rest = in.raw(in.remaining());
    }

    std::uint8_t kind = 0;
    std::uint64_t number = 0;
    std::string rest;
    bool valid = false;
};

std::string row_key(const Catalog::AttributeKey& key) {
    return encode_fields(kAttributeRow, key.first) + key.second;
}

std::string row_key(const std::string& client) {
    return encode_fields(kClientRow, std::uint64_t{0}) + client;
}

std::string row_key(std::uint64_t log_entry) {
    return encode_fields(kLogRow, log_entry);
}

std::string row_key(LayerId id) {
    return encode_fields(kLayerRow, id);
}

std::string row_key(VdiId id) {
    return encode_fields(kVdiRow, id);
}

RowValue row_value(const Catalog::AttributeValue* value) {
    return value == nullptr ? RowValue() : **value;
}

template <typename Value>
RowValue row_value(const Value* value) {
    return value == nullptr ? RowValue() : to_proto(*value).SerializeAsString();
}

template <typename Value>
RowValue row_value(const std::shared_ptr<const Value>* value) {
    return value == nullptr ? RowValue() : row_value(value->get());
}

template <typename Proto, typename Key, typename Value>
bool put_shared(SharedMap<Key, std::shared_ptr<const Value>>& map, const Key& key, const RowValue& value) {
    if (!value) {
        map.erase(key);
        return true;
    }
    const auto parsed = wire::parse<Proto>(*value);
    if (parsed) map.put(key, std::make_shared<Value>(from_proto(*parsed)));
    return parsed.has_value();
}

/// A gap never changes, and goes by its hash.
std::string gap_key(const std::string& value) {
    return encode_fields(kGapRow, hash_bytes(value));
}

std::map<std::string, std::string> gap_rows(const Catalog& catalog) {
    std::map<std::string, std::string> rows;
    for (const auto& gap : catalog.gaps) {
        const std::string value = *row_value(gap.get());
        rows[gap_key(value)] = value;
    }
    return rows;
}

std::uint64_t hash_row(std::string_view key, const RowValue& value) {
    return value ? hash_bytes(*value, hash_bytes(key)) : 0;
}

std::unexpected<Error> malformed_rows() {
    return fail(Code::corrupt, "the catalog is malformed");
}

}  // namespace

RowValue find_row(const Catalog& catalog, std::string_view key) {
    const RowKey parts(key);
    switch (parts.kind) {
        case kAttributeRow: return row_value(catalog.attributes.find({VdiId(parts.number), parts.rest}));
        case kClientRow: return row_value(catalog.clients.find(parts.rest));
        case kLogRow: return row_value(catalog.log.find(parts.number));
        case kLayerRow: return row_value(catalog.layers.nodes().find(LayerId(parts.number)));
        case kVdiRow: return row_value(catalog.find(VdiId(parts.number)));
        default: break;
    }
    auto row = gap_rows(catalog).extract(std::string(key));
    return row ? RowValue(std::move(row.mapped())) : RowValue();
}

void for_each_row_after(const Catalog& catalog, std::string_view key,
                        const std::function<bool(std::string key, std::string value)>& visit) {
    const RowKey last(key);
    const auto go_through = [&]<typename Key, typename Value>(
                                std::uint8_t kind, const SharedMap<Key, Value>& map, const Key& from) {
        if (kind < last.kind) return true;
        for (auto entry = kind == last.kind ? map.lower_bound(from) : map.begin(); entry != map.end();
             ++entry) {
            std::string next = row_key(entry->first);
            if (next != key && !visit(std::move(next), *row_value(&entry->second))) return false;
        }
        return true;
    };
    if (!go_through(kAttributeRow, catalog.attributes, {VdiId(last.number), last.rest})) return;
    if (!go_through(kClientRow, catalog.clients, last.rest) || !go_through(kLogRow, catalog.log, last.number))
        return;
    if (last.kind <= kGapRow) {
        for (const auto& [next, value] : gap_rows(catalog)) {
            if (next > key && !visit(next, value)) return;
        }
    }
    if (go_through(kLayerRow, catalog.layers.nodes(), LayerId(last.number)))
        go_through(kVdiRow, catalog.vdis, VdiId(last.number));
}

void for_each_changed_row(
    const Catalog& catalog, const Catalog& earlier,
    const std::function<void(std::string key, RowValue before, RowValue after)>& visit) {
    const auto show = [&visit](const auto& key, const auto* before, const auto* after) {
        visit(row_key(key), row_value(before), row_value(after));
    };
    catalog.attributes.for_each_change_since(earlier.attributes, show);
    catalog.clients.for_each_change_since(earlier.clients, show);
    catalog.log.for_each_change_since(earlier.log, show);
    if (catalog.gaps != earlier.gaps) {
        std::map<std::string, std::pair<RowValue, RowValue>> gaps;
        for (const auto& [key, value] : gap_rows(earlier)) gaps[key].first = value;
        for (const auto& [key, value] : gap_rows(catalog)) gaps[key].second = value;
        for (const auto& [key, values] : gaps) {
            if (values.first != values.second) visit(key, values.first, values.second);
        }
    }
    catalog.layers.nodes().for_each_change_since(earlier.layers.nodes(), show);
    catalog.vdis.for_each_change_since(earlier.vdis, show);
}

std::uint64_t hash_rows(const Catalog& catalog, const Catalog& earlier) {
    if (earlier.has_vdi_rows() && !catalog.has_vdi_rows()) return hash_rows(catalog, Catalog());
    std::uint64_t hash = earlier.rows_hash;
    for_each_changed_row(catalog, earlier,
                         [&hash](const std::string& key, const RowValue& before, const RowValue& after) {
                             hash += hash_row(key, after) - hash_row(key, before);
                         });
    return hash;
}

Result<> RowLoader::put(std::string_view key, const RowValue& value) {
    const RowKey parts(key);
    if (!parts.valid) return malformed_rows();
    catalog_.rows_hash += hash_row(key, value) - hash_row(key, find_row(catalog_, key));
    if (parts.kind == kAttributeRow) {
        catalog_.put({VdiId(parts.number), parts.rest},
                     value ? std::make_shared<std::string>(*value) : nullptr);
        return {};
    }
    if ((parts.kind == kLayerRow && put_layer(LayerId(parts.number), value)) ||
        (parts.kind == kVdiRow && put_vdi(VdiId(parts.number), value)) ||
        (parts.kind == kGapRow && put_gap(key, value)) ||
        (parts.kind == kClientRow && put_shared<pb::Client>(catalog_.clients, parts.rest, value)) ||
        (parts.kind == kLogRow && put_shared<pb::LogEntry>(catalog_.log, parts.number, value)))
        return {};
    return malformed_rows();
}

bool RowLoader::put_layer(LayerId id, const RowValue& value) {
    if (!value) {
        if (catalog_.layers.contains(id)) changed_vdis_.push_back(catalog_.layers.at(id).named);
        catalog_.layers.erase(id);
        return true;
    }
    const auto parsed = wire::parse<pb::Layer>(*value);
    const std::optional<Layer> layer = parsed ? from_proto(*parsed) : std::nullopt;
    if (!layer || layer->id != id) return false;
    catalog_.layers.put(*layer);
    return true;
}

bool RowLoader::put_vdi(VdiId id, const RowValue& value) {
    if (!value) {
        catalog_.remove(id);
        return true;
    }
    const auto parsed = wire::parse<pb::Vdi>(*value);
    std::optional<Vdi> vdi = parsed ? from_proto(*parsed) : std::nullopt;
    if (!vdi || vdi->id != id) return false;
    if (const LayerTree::Node* layer = catalog_.layers.nodes().find(vdi->layer);
        layer != nullptr && layer->named)
        changed_vdis_.push_back(layer->named);
    changed_vdis_.push_back(id);
    catalog_.put(std::move(*vdi));
    return true;
}

bool RowLoader::put_gap(std::string_view key, const RowValue& value) {
    std::erase_if(catalog_.gaps, [key](const auto& gap) { return gap_key(*row_value(gap.get())) == key; });
    if (!value) return true;
    const auto parsed = wire::parse<pb::Gap>(*value);
    if (parsed) catalog_.gaps.push_back(from_proto(*parsed));
    return parsed && gap_key(*value) == key;
}

bool RowLoader::has_sound_vdis() const {
    const auto is_sound = [this](VdiId id) {
        const Vdi* vdi = catalog_.find(id);
        if (vdi == nullptr) return true;
        const LayerTree::Node* layer = catalog_.layers.nodes().find(vdi->layer);
        return layer != nullptr && layer->named == id && catalog_.has_pools_of(vdi->scheme) &&
               (!vdi->former_scheme || catalog_.has_pools_of(vdi->former_scheme));
    };
    return catalog_.names.size() + catalog_.staged.size() + catalog_.trash.size() == catalog_.vdis.size() &&
           std::ranges::all_of(changed_vdis_, is_sound);
}

Result<Catalog> RowLoader::finish(const std::string& header) && {
    const auto parsed = wire::parse<pb::Catalog>(header);
    if (!parsed) return pass_on(parsed);
    if (auto taken = take_header(*parsed, catalog_); !taken) return pass_on(taken);
    if (catalog_.rows_hash != parsed->rows_hash())
        return fail(Code::corrupt, "the catalog's rows are not those that its header names");
    for (PoolId pool(1); pool.value < catalog_.vdis_by_pool.size(); pool = pool_numbered(pool.value + 1U)) {
        const bool used = catalog_.vdis_by_pool.at(pool.value) > 0 || catalog_.layers.oldest_in(pool);
        if (used && !catalog_.redundancies.contains(pool)) return malformed_rows();
    }
    if (!has_sound_vdis() || !catalog_.layers.is_sound()) return malformed_rows();
    const std::size_t layers = catalog_.layers.size();
    catalog_.layers.settle();
    if (catalog_.layers.size() != layers) return malformed_rows();
    return std::move(catalog_);
}

}  // namespace sheepfold::catalog
