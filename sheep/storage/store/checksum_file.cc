#include "storage/store/checksum_file.h"

#include <algorithm>
#include <map>

#include "protocol/blocks.h"
#include "sheepfold/base/codec.h"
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

std::optional<std::uint64_t> ChecksumFile::Sheet::get(std::uint64_t block) const {
    if (!in_use[block % kPerSheet / kPerSector]) return std::nullopt;
    return checksums[block % kPerSheet];
}

bool ChecksumFile::Sheet::decode(Bytes bytes) {
    for (std::size_t i = 0; i < kSectors; ++i) {
        const Bytes sector = bytes.subspan(i * kSectorBytes, kSectorBytes);
        const Bytes words = sector.first(kPerSector * sizeof(std::uint64_t));
        in_use[i] = Decoder(sector.subspan(words.size())).get<std::uint64_t>() ==
                    hash_bytes(as_text(words)) + mix(number * kSectors + i);
        if (!in_use[i] && !is_all_zeros(sector)) return false;
        std::memcpy(&checksums[i * kPerSector], words.data(), words.size());
    }
    std::ranges::transform(checksums, checksums.begin(), big_endian);
    return true;
}

void ChecksumFile::Sheet::encode(MutableBytes into) const {
    for (std::size_t i = 0; i < kSectors; ++i) {
        std::array<std::uint64_t, kPerSector + 1> words{};
        if (in_use[i]) {
            std::ranges::transform(std::span(checksums).subspan(i * kPerSector, kPerSector), words.begin(),
                                   big_endian);
            const Bytes hashed = std::as_bytes(std::span(words).first(kPerSector));
            words.back() = big_endian(hash_bytes(as_text(hashed)) + mix(number * kSectors + i));
        }
        copy_bytes(std::as_bytes(std::span(words)), into.subspan(i * kSectorBytes));
    }
}

void ChecksumFile::set_cache_bytes(std::uint64_t bytes) {
    cache_ = decltype(cache_)(bytes / kBlockBytes);
}

const ChecksumFile::Sheet* ChecksumFile::find(std::uint64_t number) const {
    const Sheet* sheet = cache_.empty() ? nullptr : cache_[number % cache_.size()].get();
    return sheet != nullptr && sheet->number == number ? sheet : nullptr;
}

void ChecksumFile::remember(const Sheet& sheet) {
    if (cache_.empty()) return;
    std::unique_ptr<Sheet>& place = cache_[sheet.number % cache_.size()];
    if (!place) place = std::make_unique<Sheet>();
    *place = sheet;
}

std::optional<std::uint64_t> ChecksumFile::cached(std::uint64_t block) const {
    const Sheet* sheet = find(block / kPerSheet);
    return sheet == nullptr ? std::nullopt : sheet->get(block);
}

Task<Result<>> ChecksumFile::load(Sheet& sheet) {
    if (const Sheet* known = find(sheet.number)) {
        sheet = *known;
        co_return {};
    }
    const Buffer bytes(kBlockBytes);
    if (auto done = co_await file_.read(sheet.number * kBlockBytes, bytes.bytes()); !done) co_return done;
    if (!sheet.decode(bytes.bytes())) co_return damaged_checksums();
    co_return {};
}

Task<Result<>> ChecksumFile::read(std::span<Item> items) {
    std::map<std::uint64_t, std::vector<Item*>> sheets;
    for (Item& item : items) sheets[item.block / kPerSheet].push_back(&item);
    std::vector<Task<Result<>>> reads;
    reads.reserve(sheets.size());
    for (auto& [number, wanted] : sheets) reads.push_back(read_sheet(number, std::move(wanted)));
    return all_succeed(std::move(reads));
}

Task<Result<>> ChecksumFile::read_sheet(std::uint64_t number, std::vector<Item*> items) {
    const std::uint64_t writes_before = writes_;
    Sheet sheet{.number = number};
    Result<> loaded = co_await load(sheet);
    if (writes_ == writes_before && writing_.in_use() == 0) {
        if (loaded) remember(sheet);
    } else if (!loaded) {
        const auto turn = co_await writing_.acquire();
        loaded = co_await load(sheet);
    }
    if (!loaded) co_return loaded;
    for (Item* item : items) {
        const std::optional<std::uint64_t> checksum = sheet.get(item->block);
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
    std::vector<Sheet> sheets;
    for (const Item& item : items) {
        if (sheets.empty() || sheets.back().number != item.block / kPerSheet)
            sheets.push_back({.number = item.block / kPerSheet});
    }
    std::vector<Task<Result<>>> loads;
    loads.reserve(sheets.size());
    for (Sheet& sheet : sheets) loads.push_back(load(sheet));
    if (auto loaded = co_await all_succeed(std::move(loads)); !loaded) co_return loaded;

    auto sheet = sheets.begin();
    for (const Item& item : items) {
        if (sheet->number != item.block / kPerSheet) ++sheet;
        sheet->in_use[item.block % kPerSheet / kPerSector] = true;
        sheet->checksums[item.block % kPerSheet] = item.checksum;
    }
    const Buffer bytes(sheets.size() * kBlockBytes);
    std::vector<Bytes> pieces;
    pieces.reserve(sheets.size());
    std::vector<Task<Result<>>> writes;
    for (std::size_t first = 0, end = 0; first < sheets.size(); first = end) {
        for (; end < sheets.size() && sheets[end].number == sheets[first].number + (end - first); ++end) {
            sheets[end].encode(block_at(bytes, end));
            remember(sheets[end]);
        }
        pieces.emplace_back(bytes.bytes().subspan(first * kBlockBytes, (end - first) * kBlockBytes));
        writes.push_back(file_.write(sheets[first].number * kBlockBytes, std::span(&pieces.back(), 1),
                                     Durability::at_next_sync));
    }
    auto written = co_await all_succeed(std::move(writes));
    ++writes_;
    co_return written;
}

}  // namespace sheepfold::store
