#pragma once

#include <deque>
#include <optional>

#include "catalog.pb.h"
#include "control/catalog/rows.h"

/// How a node that is behind gets the committed catalog of a peer: the rows that have changed since its own,
/// or else a snapshot in pieces. The source keeps no state for it, and its catalog goes on changing, so a
/// snapshot too ends with the rows that have changed since its first piece. Does no I/O.
namespace sheepfold::catalog {

/// The source's side.
class RecentChanges {
public:
    void note(const Catalog& before, const Catalog& after);
    void forget();
    [[nodiscard]] pb::CatalogPart answer(const Catalog& catalog, const pb::CatalogWish& wish) const;

private:
    struct Entry {
        std::uint64_t hash_before = 0;
        std::vector<std::string> keys;
    };

    /// False if they are not known, or too many.
    bool add_changed_rows(const Catalog& catalog, std::uint64_t since, pb::CatalogPart& part) const;

    std::deque<Entry> entries_;
    std::size_t keys_ = 0;
};

/// The side of the node that is behind.
class Download {
public:
    [[nodiscard]] pb::CatalogWish wish(const Catalog& committed) const;
    /// False for the answer to an earlier wish.
    [[nodiscard]] bool awaits(const pb::CatalogPart& part, const Catalog& committed) const;
    [[nodiscard]] bool has_snapshot() const { return snapshot_.has_value(); }

    /// For a part without a header. Returns whether it begins a snapshot.
    Result<bool> take_piece(const pb::CatalogPart& piece);
    /// For a part with a header. It ends the download; after a failure, the next begins from scratch.
    Result<Catalog> finish(const pb::CatalogPart& part, const Catalog& committed);

private:
    std::optional<RowLoader> snapshot_;
    /// Set unless the next answer is to build on the committed catalog.
    std::optional<pb::CatalogWish> wish_;
};

}  // namespace sheepfold::catalog
