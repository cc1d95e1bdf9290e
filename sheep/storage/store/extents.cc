#include "storage/store/extents.h"

#include <algorithm>

namespace sheepfold::store {
namespace {

// The first word of a stored extent: its block in the data file, and above that the rest.
constexpr unsigned kCountShift = 40;
constexpr unsigned kFirstShift = 51;
constexpr std::uint64_t kIsZero = 1ULL << 61U;
constexpr std::uint64_t kHasOrigin = 1ULL << 62U;
/// The upper bits of its reference follow.
constexpr std::uint64_t kIsCoded = 1ULL << 63U;

/// Empty if none of it lies there.
Extent part_of(const Extent& extent, std::uint32_t from, std::uint32_t until) {
    const BlockRange range = extent.range();
    const std::uint32_t first = std::max(range.first, from);
    const std::uint32_t end = std::max(first, std::min(range.end(), until));
    return {
        {.first = first, .count = end - first}, extent.place().plus(first - range.first), extent.origin()};
}

}  // namespace

Extent::Extent(BlockRange range, Place place, LayerId origin)
    : first_(range.first % kBlocksPerObject),
      count_(range.count % (2 * kBlocksPerObject)),
      kind_(std::to_underlying(Place::Kind{place.kind}) & 7U),
      block_(place.block % kBlocks),
      rest_(place.kind == Place::Kind::coded ? place.block / kBlocks : origin.value) {}

void append(Extents& extents, const Extent& next) {
    if (next.range().count == 0 || next.place().kind == Place::Kind::absent) return;
    if (!extents.empty()) {
        Extent& last = extents.back();
        const BlockRange range = last.range();
        if (range.end() == next.range().first && last.place().plus(range.count) == next.place() &&
            last.origin() == next.origin()) {
            last = {{.first = range.first, .count = range.count + next.range().count},
                    last.place(),
                    last.origin()};
            return;
        }
    }
    extents.push_back(next);
}

Extents patched(const Extents& extents, std::span<const Extent> changes) {
    Extents result;
    std::uint32_t done = 0;
    auto next = extents.begin();
    const auto keep_until = [&](std::uint32_t until) {
        for (; next != extents.end() && next->range().first < until; ++next) {
            append(result, part_of(*next, done, until));
            if (next->range().end() > until) break;
        }
    };
    for (const Extent& change : changes) {
        keep_until(change.range().first);
        append(result, change);
        done = change.range().end();
    }
    keep_until(kBlocksPerObject);
    return result;
}

void spell_out(const Extents& extents, BlockRange range, std::span<Entry> entries) {
    auto next =
        std::ranges::upper_bound(extents, range.first, {}, [](const Extent& e) { return e.range().end(); });
    for (; next != extents.end() && next->range().first < range.end(); ++next) {
        const Extent part = part_of(*next, range.first, range.end());
        for (std::uint32_t i = 0; i < part.range().count; ++i)
            entries[part.range().first - range.first + i] = {.place = part.place().plus(i),
                                                             .origin = part.origin()};
    }
}

std::uint64_t data_blocks(const Extents& extents) {
    std::uint64_t blocks = 0;
    for (const Extent& extent : extents) blocks += extent.place().has_data() ? extent.range().count : 0;
    return blocks;
}

std::span<const Extent> page_of(const Extents& extents, std::uint32_t page) {
    return std::ranges::equal_range(extents, page, {},
                                    [](const Extent& e) { return e.range().first / kBlocksPerPage; });
}

std::string encode_page(std::span<const Extent> extents) {
    Encoder out;
    for (const Extent& extent : extents) {
        const Place place = extent.place();
        out.put(std::uint64_t{place.block} % Extent::kBlocks |
                std::uint64_t{extent.range().count} << kCountShift |
                std::uint64_t{extent.range().first} << kFirstShift |
                (place.kind == Place::Kind::zero ? kIsZero : 0) | (extent.origin() ? kHasOrigin : 0) |
                (extent.is_coded() ? kIsCoded : 0));
        if (extent.origin()) out.put(extent.origin());
        if (extent.is_coded()) out.put(static_cast<std::uint16_t>(place.block / Extent::kBlocks));
    }
    return out.put(static_cast<std::uint32_t>(hash_bytes(out.view()))).take();
}

bool decode_page(std::string_view bytes, std::uint32_t page, Extents& extents) {
    // Without the hash, a row that is cut short would pass for absent blocks.
    const std::string_view words =
        bytes.substr(0, bytes.size() - std::min(bytes.size(), sizeof(std::uint32_t)));
    if (words.empty() || Decoder(bytes.substr(words.size())).get<std::uint32_t>() !=
                             static_cast<std::uint32_t>(hash_bytes(words)))
        return false;
    Decoder in(words);
    while (in.remaining() > 0) {
        const auto word = in.get<std::uint64_t>();
        const BlockRange range{
            .first = static_cast<std::uint32_t>((word >> kFirstShift) % kBlocksPerObject),
            .count = static_cast<std::uint32_t>((word >> kCountShift) % (2ULL * kBlocksPerObject))};
        if (!range.valid() || range.first / kBlocksPerPage != page ||
            (!extents.empty() && extents.back().range().end() > range.first))
            return false;
        Place place = (word & kIsZero) != 0 ? Place::at(Place::Kind::zero, 0)
                                            : Place::at(Place::Kind::settled, word % Extent::kBlocks);
        if ((word & kIsCoded) != 0)
            place = Place::at(Place::Kind::coded, place.block + in.get<std::uint16_t>() * Extent::kBlocks);
        extents.emplace_back(range, place, (word & kHasOrigin) != 0 ? in.get<LayerId>() : LayerId());
    }
    return in.ok();
}

}  // namespace sheepfold::store
