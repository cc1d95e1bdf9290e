#pragma once

#include <cstdint>
#include <string>

#include "sheepfold/base/codec.h"
#include "sheepfold/io/key_value.h"
#include "storage/store/extents.h"

/// The keys of the index; see docs/formats.md.
namespace sheepfold::store {

enum class RowKind : std::uint8_t {
    activation = 'a',
    bitmap = 'b',
    clean_stop = 'c',
    extents = 'e',
    object = 'o',
    /// Only in version 1.
    block_map = 'p',
    sharers = 'r',
    superblock = 's',
    tally = 't',
    scrub = 'v',
};

template <typename... Fields>
std::string key_of(RowKind kind, const Fields&... fields) {
    return encode_fields(static_cast<std::uint8_t>(kind), fields...);
}

inline std::string page_key(const ObjectId& object, std::uint32_t page) {
    return key_of(RowKind::extents, object, static_cast<std::uint8_t>(page));
}

inline RowChange page_row(const ObjectId& object, std::uint32_t page, std::span<const Extent> extents) {
    return {page_key(object, page), extents.empty() ? std::nullopt : std::optional(encode_page(extents))};
}

}  // namespace sheepfold::store
