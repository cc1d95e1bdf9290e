#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "control/catalog/catalog.h"

/// A catalog as rows of bytes; see docs/formats.md.
namespace sheepfold::catalog {

/// None stands for a row that is not there.
using RowValue = std::optional<std::string>;

RowValue find_row(const Catalog& catalog, std::string_view key);
/// In the order of their keys, until `visit` returns false.
void for_each_row_after(const Catalog& catalog, std::string_view key,
                        const std::function<bool(std::string key, std::string value)>& visit);
/// In the order of their keys. It costs what has changed if one catalog was made from the other.
void for_each_changed_row(const Catalog& catalog, const Catalog& earlier,
                          const std::function<void(std::string key, RowValue before, RowValue after)>& visit);
/// Worked out from that of `earlier`.
std::uint64_t hash_rows(const Catalog& catalog, const Catalog& earlier);

/// Makes a catalog from rows that come from a disk or a peer. Between two calls they need not fit together.
class RowLoader {
public:
    explicit RowLoader(Catalog base = {}) : catalog_(std::move(base)) {}

    /// Layers come before the VDIs that have them.
    Result<> put(std::string_view key, const RowValue& value);
    /// Fails unless the rows fit together, and have the hash that the header names.
    Result<Catalog> finish(const std::string& header) &&;

private:
    bool put_layer(LayerId id, const RowValue& value);
    bool put_vdi(VdiId id, const RowValue& value);
    bool put_gap(std::string_view key, const RowValue& value);
    [[nodiscard]] bool has_sound_vdis() const;

    Catalog catalog_;
    std::vector<VdiId> changed_vdis_;
};

}  // namespace sheepfold::catalog
