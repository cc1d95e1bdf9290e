#include "storage/store/checksum_file.h"

#include <algorithm>
#include <bit>

#include "protocol/blocks.h"
#include "sheepfold/base/hash.h"

namespace sheepfold::store {
namespace {

constexpr std::size_t kSheetsAtOnce = 64;

std::unexpected<Error> damaged_checksums() {
    return fail(Code::corrupt,
                "the file of checksums is damaged. Start this sheep on an empty directory to have it "
                "refilled from the other copies");
}

std::uint64_t big_endian(std::uint64_t word) {
    return std::endian::native == std::endian::little ? std::byteswap(word) : word;
}

}  // namespace

std::uint64_t ChecksumFile::Sector::seal_for(std::uint64_t number) const {
    return big_endian(hash_bytes(as_text(std::as_bytes(std::span(checksums)))) + mix(number));
}

bool ChecksumFile::Sector::is_intact(std::uint64_t number) const {
    return seal == seal_for(number) || is_all_zeros(std::as_bytes(std::span(this, 1)));
}

std::optional<std::uint64_t> ChecksumFile::checksum_in(const Sector& sector, std::uint64_t block) const {
    const std::uint64_t stored = sector.checksums[block % kPerSector];
    return stored == 0 ? std::nullopt : std::optional(big_endian(stored) ^ secret_);
}

void ChecksumFile::set_cache_bytes(std::uint64_t bytes) {
    cache_ = decltype(cache_)(bytes / (sizeof(CachedSector) + kSectorBytes));
}

const ChecksumFile::Sector* ChecksumFile::find(std::uint64_t number) const {
    if (cache_.empty()) return nullptr;
    const CachedSector& place = cache_[number % cache_.size()];
    return place.number == number ? place.sector.get() : nullptr;
}

void ChecksumFile::remember(std::uint64_t number, const Sector& sector) {
    if (cache_.empty()) return;
    CachedSector& place = cache_[number % cache_.size()];
    if (!place.sector) place.sector = std::make_unique<Sector>();
    place.number = number;
    *place.sector = sector;
}

std::optional<std::uint64_t> ChecksumFile::cached(std::uint64_t block) const {
    const Sector* sector = find(block / kPerSector);
    return sector == nullptr ? std::nullopt : checksum_in(*sector, block);
}

Task<Result<>> ChecksumFile::load(std::uint64_t first, std::span<Sector> sectors) {
    if (auto done = co_await file_.read(first * kSectorBytes, std::as_writable_bytes(sectors)); !done)
        co_return done;
    for (std::size_t i = 0; i < sectors.size(); ++i) {
        if (!sectors[i].is_intact(first + i)) co_return damaged_checksums();
    }
    co_return {};
}

Task<Result<>> ChecksumFile::load_sheet(std::uint64_t sheet, std::span<Sector> sectors) {
    for (std::size_t i = 0; i < kSectorsPerSheet; ++i) {
        const Sector* known = find(sheet * kSectorsPerSheet + i);
        if (known == nullptr) co_return co_await load(sheet * kSectorsPerSheet, sectors);
        sectors[i] = *known;
    }
    co_return {};
}

Task<Result<>> ChecksumFile::read(std::span<Item> items) {
    std::vector<Item*> sorted(items.size());
    std::ranges::transform(items, sorted.begin(), [](Item& item) { return &item; });
    std::ranges::sort(sorted, {}, &Item::block);
    const auto are_apart = [](const Item* one, const Item* next) {
        return next->block - one->block > kPerSheet;
    };
    if (std::ranges::adjacent_find(sorted, are_apart) == sorted.end()) return read_stretch(std::move(sorted));
    std::vector<Task<Result<>>> reads;
    for (auto first = sorted.begin(), end = first; first != sorted.end(); first = end) {
        end = std::adjacent_find(first, sorted.end(), are_apart);
        if (end != sorted.end()) ++end;
        reads.push_back(read_stretch({first, end}));
    }
    return all_succeed(std::move(reads));
}

Task<Result<>> ChecksumFile::read_stretch(std::vector<Item*> items) {
    if (items.empty()) co_return {};
    const std::uint64_t writes_before = writes_;
    const std::uint64_t first = items.front()->block / kPerSector;
    std::vector<Sector> sectors(items.back()->block / kPerSector - first + 1);
    Result<> loaded = co_await load(first, sectors);
    if (writes_ == writes_before && writing_.in_use() == 0) {
        for (std::size_t i = 0; loaded && i < sectors.size(); ++i) remember(first + i, sectors[i]);
    } else if (!loaded) {
        const auto turn = co_await writing_.acquire();
        loaded = co_await load(first, sectors);
    }
    if (!loaded) co_return loaded;
    for (Item* item : items) {
        const auto checksum = checksum_in(sectors[item->block / kPerSector - first], item->block);
        if (!checksum) co_return damaged_checksums();
        item->checksum = *checksum;
    }
    co_return {};
}

Task<Result<>> ChecksumFile::write(std::vector<Item> items) {
    if (items.empty()) co_return {};
    std::ranges::sort(items, {}, &Item::block);
    for (auto first = items.begin(), end = first; first != items.end(); first = end) {
        for (std::size_t i = 0; i < kSheetsAtOnce && end != items.end(); ++i)
            end = std::ranges::lower_bound(end, items.end(), (end->block / kPerSheet + 1) * kPerSheet, {},
                                           &Item::block);
        if (auto written = co_await write_sheets(std::span(first, end)); !written) co_return written;
    }
    co_return co_await file_.sync();
}

Task<Result<>> ChecksumFile::write_sheets(std::span<const Item> items) {
    const auto turn = co_await writing_.acquire();
    std::vector<std::uint64_t> sheets;
    for (const Item& item : items) {
        if (sheets.empty() || sheets.back() != item.block / kPerSheet)
            sheets.push_back(item.block / kPerSheet);
    }
    std::vector<Sector> sectors(sheets.size() * kSectorsPerSheet);
    const auto sectors_of = [&](std::size_t first, std::size_t count) {
        return std::span(sectors).subspan(first * kSectorsPerSheet, count * kSectorsPerSheet);
    };
    std::vector<Task<Result<>>> loads;
    loads.reserve(sheets.size());
    for (std::size_t i = 0; i < sheets.size(); ++i) loads.push_back(load_sheet(sheets[i], sectors_of(i, 1)));
    if (auto loaded = co_await all_succeed(std::move(loads)); !loaded) co_return loaded;

    for (std::size_t i = 0; const Item& item : items) {
        if (sheets[i] != item.block / kPerSheet) ++i;
        sectors_of(i, 1)[item.block % kPerSheet / kPerSector].checksums[item.block % kPerSector] =
            big_endian(item.checksum ^ secret_);
    }
    for (std::size_t i = 0; i < sectors.size(); ++i) {
        const std::uint64_t number = sheets[i / kSectorsPerSheet] * kSectorsPerSheet + i % kSectorsPerSheet;
        sectors[i].seal = sectors[i].seal_for(number);
        remember(number, sectors[i]);
    }
    std::vector<Bytes> pieces;
    pieces.reserve(sheets.size());
    std::vector<Task<Result<>>> writes;
    for (std::size_t first = 0, end = 0; first < sheets.size(); first = end) {
        while (end < sheets.size() && sheets[end] == sheets[first] + (end - first)) ++end;
        pieces.push_back(std::as_bytes(sectors_of(first, end - first)));
        writes.push_back(
            file_.write(sheets[first] * kBlockBytes, std::span(&pieces.back(), 1), Durability::at_next_sync));
    }
    auto written = co_await all_succeed(std::move(writes));
    ++writes_;
    co_return written;
}

}  // namespace sheepfold::store
