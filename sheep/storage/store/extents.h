#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/store/transaction.h"

namespace sheepfold::store {

/// What is known of one block.
struct Entry {
    Place place;
    /// Of a settled block, only once it has been fetched.
    std::uint64_t checksum = 0;
    /// As in Run. None for the object's own layer.
    LayerId origin;

    [[nodiscard]] BlockInfo info() const {
        if (place.has_data()) return {.state = BlockState::data, .checksum = checksum};
        if (place.kind == Place::Kind::coded) return {.state = BlockState::coded, .checksum = place.block};
        return {.state = place.kind == Place::Kind::zero ? BlockState::zero : BlockState::absent};
    }
};

/// Blocks of an object that are absent, zero, or side by side in the data file or in a fragment.
class Extent {
public:
    Extent(BlockRange range, Place place, LayerId origin = {});

    [[nodiscard]] BlockRange range() const {
        return {.first = static_cast<std::uint32_t>(first_), .count = static_cast<std::uint32_t>(count_)};
    }
    [[nodiscard]] Place place() const {
        return Place::at(static_cast<Place::Kind>(kind_), block_ + (is_coded() ? rest_ * kBlocks : 0));
    }
    [[nodiscard]] LayerId origin() const { return LayerId(is_coded() ? 0 : rest_); }
    [[nodiscard]] bool is_coded() const { return kind_ == std::to_underlying(Place::Kind::coded); }
    bool operator==(const Extent&) const = default;

    /// No data file is larger.
    static constexpr std::uint64_t kBlocks = 1ULL << 40U;

private:
    std::uint64_t first_ : 10;
    std::uint64_t count_ : 11;
    std::uint64_t kind_ : 3;
    std::uint64_t block_ : 40;
    /// The origin, or the bits of a reference that `block_` has no room for.
    std::uint64_t rest_;
};

/// Where the blocks of one object are, ascending and without the absent ones. Most have a single extent.
using Extents = std::vector<Extent>;

/// An extent is stored with the page that it begins in, so a change to a scattered object rewrites little.
inline constexpr std::uint32_t kBlocksPerPage = 64;
inline constexpr std::uint32_t kPagesPerObject = kBlocksPerObject / kBlocksPerPage;

/// Joins it to the last if it continues that.
void append(Extents& extents, const Extent& next);
/// `changes` are ascending, and may be absent.
Extents patched(const Extents& extents, std::span<const Extent> changes);
/// Fills in those of `entries`, which stand for the blocks of `range`, that are not absent.
void spell_out(const Extents& extents, BlockRange range, std::span<Entry> entries);
std::uint64_t data_blocks(const Extents& extents);

std::span<const Extent> page_of(const Extents& extents, std::uint32_t page);
std::string encode_page(std::span<const Extent> extents);
/// Appends them. False unless they are well-formed, and follow those that are there.
[[nodiscard]] bool decode_page(std::string_view bytes, std::uint32_t page, Extents& extents);

}  // namespace sheepfold::store
