#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <map>
#include <vector>

#include "protocol/by_shard.h"
#include "storage/store/extents.h"

namespace sheepfold::store {

/// What the journal has changed since a checkpoint. It is laid over the index, which a write therefore never
/// has to read.
struct Overlay {
    struct DirtyObject {
        static constexpr std::uint32_t kWordBits = 64;

        ObjectState state;
        /// Nothing that it had before counts.
        bool cleared = false;
        /// A bit for each block that has an entry.
        std::array<std::uint64_t, kBlocksPerObject / kWordBits> touched{};
        std::vector<Entry> entries;

        [[nodiscard]] bool has(std::uint32_t block) const {
            return (touched[block / kWordBits] >> block % kWordBits & 1U) != 0;
        }
        [[nodiscard]] std::size_t entries_before(std::uint32_t block) const;
        /// A checkpoint needs memory and time for each block that it frees, if less than for an entry.
        [[nodiscard]] std::size_t weight() const {
            return entries.size() + (cleared ? kBlocksPerObject / 8 : 0);
        }

        /// Shows `visit` each block that has an entry, and that entry.
        template <typename Visitor>
        void for_each(Visitor visit) const {
            auto entry = entries.begin();
            for (std::uint32_t word = 0; word < touched.size(); ++word) {
                for (std::uint64_t bits = touched[word]; bits != 0; bits &= bits - 1)
                    visit(word * kWordBits + std::countr_zero(bits), *entry++);
            }
        }
    };

    std::map<ObjectId, DirtyObject> objects;
    ByShard<Epoch> activations;
    /// Blocks of the data file that were written and replaced again. Replay would still claim them.
    std::vector<std::uint64_t> superseded;
    /// The sum of the objects' weights.
    std::size_t entry_count = 0;
    /// Inline blocks, each of which may need a block of the data file at the checkpoint.
    std::uint64_t inline_blocks = 0;

    void apply(const Transaction& transaction);
    /// Replaces those of `entries`, which stand for the blocks of `range`, that it has changed.
    void lay_over(const ObjectId& object, BlockRange range, std::span<Entry> entries) const;
    [[nodiscard]] bool empty() const { return objects.empty() && activations.empty(); }

private:
    void apply(DirtyObject& object, const Run& run);
};

}  // namespace sheepfold::store
