#pragma once

#include "repository/in_order.h"
#include "repository/repository.h"

namespace sheepfold::repository {

/// A range of a snapshot, and its bytes unless it is zeros. Only the end of the snapshot may cut a block.
struct Piece {
    std::uint64_t offset = 0;
    std::uint64_t length = 0;
    Buffer data;
};

/// What saves that were cut off have written for one snapshot, in this era.
struct Leftovers {
    /// Set if one had finished it.
    std::optional<File> index;
    /// Ascending.
    std::vector<Index::Entry> regions;

    [[nodiscard]] bool empty() const { return !index && regions.empty(); }
};

Result<Leftovers> find_leftovers(Repository& repository, Era era, Identity identity);

/// Stores a snapshot as its difference from another, region by region.
class ImageWriter {
public:
    /// `base` has the snapshot's size. Nothing is to be added in the regions that are `finished`.
    ImageWriter(Repository& repository, Era era, Identity identity, Index base,
                std::vector<Index::Entry> finished);

    /// In ascending order. Code::corrupt if a map of the base is damaged.
    Result<> add(const Piece& piece);
    /// Returns its index.
    Result<File> finish();
    /// Waits for what is under way, and says whether a later attempt will find anything.
    bool give_up();

private:
    struct Written {
        Index::Entry entry;
        /// They go back to the thread that reads, since fresh memory would take half of a save's time.
        std::vector<Buffer> spent;
    };

    Result<> submit();
    [[nodiscard]] Result<Written> write_region(std::uint32_t region, std::vector<Piece> pieces) const;

    Repository& repository_;
    Era era_;
    Identity identity_;
    Index base_;
    /// With no blocks for a region that has become zeros.
    std::vector<Index::Entry> changed_;
    std::vector<Piece> pieces_;
    InOrder<Written> jobs_;
};

}  // namespace sheepfold::repository
