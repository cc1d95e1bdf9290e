#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "sheepfold/io/file.h"
#include "storage/store/index.h"
#include "storage/store/journal.h"

namespace sheepfold::store {

/// Folds one overlay into the data file and the index. Until its last step, a crash leaves the old index and
/// a journal that still has every block which was being overwritten in place.
class Checkpoint {
public:
    /// Given the share of its blocks that it has moved, waits until it should go on, and says up to what
    /// share.
    using Pace = std::function<Task<double>(double)>;

    Checkpoint(Overlay& overlay, Index& index, Allocator& allocator, Journal& journal, File& data, Pace pace)
        : overlay_(overlay),
          index_(index),
          allocator_(allocator),
          journal_(journal),
          data_(data),
          pace_(std::move(pace)) {}

    Task<Result<>> run(Superblock superblock);
    /// Blocks of the data file that nothing durable refers to any more.
    [[nodiscard]] const std::vector<std::uint64_t>& freed() const { return freed_; }

private:
    /// A block on its way from the journal to the data file.
    struct Move {
        std::uint64_t from;
        std::uint64_t to;
    };

    Task<Result<>> merge_pages();
    Result<> merge(Page& page, const Overlay::DirtyPage& dirty);
    void tally(const ObjectId& object, std::uint64_t before, std::uint64_t after);
    void find_homes();
    Task<Result<>> move_blocks();
    Task<Result<>> move_window(std::span<Move> moves);

    Overlay& overlay_;
    Index& index_;
    Allocator& allocator_;
    Journal& journal_;
    File& data_;
    Pace pace_;

    std::vector<std::pair<PageId, PagePointer>> pages_;
    Tallies tallies_;
    /// Entries of `pages_` that still point into the journal, in the order of their objects.
    std::vector<Entry*> homeless_;
    std::vector<Move> moves_;
    std::size_t moved_ = 0;
    std::vector<std::uint64_t> freed_;
};

}  // namespace sheepfold::store
