#include "storage/store/page.h"

#include <algorithm>

#include "sheepfold/base/invariant.h"

namespace sheepfold::store {

bool Page::empty() const {
    return std::ranges::all_of(entries, [](const Entry& e) { return e.place.kind == Place::Kind::absent; });
}

std::uint64_t Page::data_blocks() const {
    return std::ranges::count_if(entries, [](const Entry& e) { return e.place.has_data(); });
}

std::string Page::encode() const {
    std::uint64_t data_mask = 0;
    std::uint64_t zero_mask = 0;
    for (std::uint32_t i = 0; i < kBlocksPerPage; ++i) {
        INVARIANT(entries[i].place.kind != Place::Kind::journal);
        if (entries[i].place.has_data()) data_mask |= 1ULL << i;
        if (entries[i].place.kind == Place::Kind::zero) zero_mask |= 1ULL << i;
    }
    Encoder out;
    out.reserve(sizeof(Entry) * (1 + std::popcount(data_mask)));
    out.put(data_mask, zero_mask);
    for (const Entry& entry : entries) {
        if (entry.place.has_data()) out.put(std::uint64_t{entry.place.block}, entry.checksum);
    }
    return out.take();
}

Result<Page> Page::decode(std::string_view bytes) {
    Decoder in(bytes);
    const auto data_mask = in.get<std::uint64_t>();
    const auto zero_mask = in.get<std::uint64_t>();
    Page page;
    bool places_fit = true;
    for (std::uint32_t i = 0; i < kBlocksPerPage; ++i) {
        if ((zero_mask >> i & 1U) != 0) page.entries[i].place = Place::at(Place::Kind::zero, 0);
        if ((data_mask >> i & 1U) == 0) continue;
        const auto block = in.get<std::uint64_t>();
        page.entries[i].place = Place::at(Place::Kind::data_file, block);
        places_fit &= page.entries[i].place.block == block;
        in.into(page.entries[i].checksum);
    }
    if (!in.complete() || !places_fit || (data_mask & zero_mask) != 0) {
        return fail(Code::corrupt, "the index holds a malformed block map");
    }
    return page;
}

}  // namespace sheepfold::store
