#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "storage/store/transaction.h"

namespace sheepfold::store {

inline constexpr std::uint32_t kBlocksPerPage = 64;
inline constexpr std::uint32_t kPagesPerObject = kBlocksPerObject / kBlocksPerPage;

struct Entry {
    Place place;
    std::uint64_t checksum = 0;

    [[nodiscard]] BlockInfo info() const {
        if (place.has_data()) return {.state = BlockState::data, .checksum = checksum};
        return {.state = place.kind == Place::Kind::zero ? BlockState::zero : BlockState::absent};
    }
};

struct PageId {
    ObjectId object;
    std::uint32_t number = 0;

    auto operator<=>(const PageId&) const = default;
};

/// One row of an object's block map. It is small, since a checkpoint rewrites it for a single block.
struct Page {
    std::array<Entry, kBlocksPerPage> entries;

    [[nodiscard]] bool empty() const;
    [[nodiscard]] std::uint64_t data_blocks() const;
    /// No entry may point into the journal.
    [[nodiscard]] std::string encode() const;
    static Result<Page> decode(std::string_view bytes);
};

}  // namespace sheepfold::store
