#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "protocol/by_shard.h"
#include "storage/store/page.h"

namespace sheepfold::store {

/// What the journal has changed since a checkpoint. It is laid over the index, which a write therefore never
/// has to read.
struct Overlay {
    struct DirtyPage {
        /// A bit for each entry that counts.
        std::uint64_t touched = 0;
        Page page;
    };
    struct DirtyObject {
        ObjectState state;
        std::array<std::unique_ptr<DirtyPage>, kPagesPerObject> pages;
    };

    std::map<ObjectId, DirtyObject> objects;
    ByShard<Epoch> activations;
    /// Blocks of the data file that were written and replaced again. Replay would still claim them.
    std::vector<std::uint64_t> superseded;
    std::size_t page_count = 0;
    /// Inline blocks, each of which may need a block of the data file at the checkpoint.
    std::uint64_t inline_blocks = 0;

    void apply(const Transaction& transaction);
    /// Replaces those of `entries`, which stand for the blocks of `range`, that it has changed.
    void lay_over(const ObjectId& object, BlockRange range, std::span<Entry> entries) const;
    [[nodiscard]] bool empty() const { return objects.empty() && activations.empty(); }
};

}  // namespace sheepfold::store
