#pragma once

#include <memory>
#include <optional>

#include "catalog.pb.h"
#include "control/catalog/catalog.h"
#include "sheepfold/io/key_value.h"

namespace sheepfold::catalog {

using CatalogPointer = std::shared_ptr<const Catalog>;

/// How the catalog lies in the node's table: the committed one by rows, and beside it the one change that may
/// follow. An epoch of level 1 keeps it whole instead, with a ring of changes. Each call returns what to
/// write.
class Archive {
public:
    struct Contents;

    static Task<Result<Contents>> load(KeyValue& table);

    /// Of an epoch of level 1.
    [[nodiscard]] bool is_whole() const { return whole_; }
    /// `held` is what `change` makes of `committed`.
    Batch hold(const CatalogPointer& committed, const Catalog& held, const pb::OrderedChange& change);
    /// `level` is that of the epoch's record.
    Batch replace(const CatalogPointer& catalog, Level level);

    /// A snapshot gathers in a second bank of rows, which counts only once it is whole.
    [[nodiscard]] Batch add_to_spare_bank(const pb::CatalogPart& part, bool first) const;
    Batch switch_banks(const CatalogPointer& catalog, const pb::CatalogPart& last_changes);

private:
    void write_header(const CatalogPointer& catalog, Batch& batch);

    bool whole_ = true;
    bool second_bank_ = false;
    /// What the rows hold.
    CatalogPointer written_ = std::make_shared<Catalog>();
};

struct Archive::Contents {
    Archive archive;
    CatalogPointer committed = std::make_shared<Catalog>();
    CatalogPointer held = committed;
    /// What makes the one of the other, if they differ.
    pb::Change tail;
};

}  // namespace sheepfold::catalog
