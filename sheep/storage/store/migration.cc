#include "storage/store/migration.h"

#include <map>

#include "base/log.h"
#include "storage/store/index_rows.h"

namespace sheepfold::store {
namespace {

constexpr std::size_t kBlockMapsAtOnce = 4096;

struct Conversion {
    std::uint64_t data_blocks = 0;
    std::map<ObjectId, Extents> objects;
    std::vector<ChecksumFile::Item> checksums;

    [[nodiscard]] bool add(const Row& row) {
        Decoder key(std::string_view(row.key).substr(1));
        Extents& extents = objects[key.get<ObjectId>()];
        const std::uint32_t page = key.get<std::uint8_t>();
        Decoder value(row.value);
        const auto data_mask = value.get<std::uint64_t>();
        const auto zero_mask = value.get<std::uint64_t>();
        if (!key.complete() || page >= kPagesPerObject || (data_mask & zero_mask) != 0) return false;
        for (std::uint32_t i = 0; i < kBlocksPerPage; ++i) {
            const BlockRange block{.first = page * kBlocksPerPage + i, .count = 1};
            if ((zero_mask >> i & 1U) != 0) append(extents, {block, Place::at(Place::Kind::zero, 0)});
            if ((data_mask >> i & 1U) == 0) continue;
            ChecksumFile::Item& item = checksums.emplace_back();
            value.into(item.block, item.checksum);
            if (item.block >= data_blocks) return false;
            append(extents, {block, Place::at(Place::Kind::settled, item.block)});
        }
        return value.complete();
    }
};

/// Its last object may go on in the next rows.
void drop_last_object(std::vector<Row>& rows) {
    const std::string object = rows.back().key.substr(0, rows.back().key.size() - 1);
    while (rows.size() > kBlockMapsAtOnce - kPagesPerObject && rows.back().key.starts_with(object))
        rows.pop_back();
}

}  // namespace

Task<Result<>> convert_block_maps(KeyValue& index, ChecksumFile& checksums, std::uint64_t data_blocks) {
    for (std::string after;;) {
        auto rows = co_await index.scan(key_of(RowKind::block_map), after, kBlockMapsAtOnce);
        if (!rows) co_return pass_on(rows);
        if (rows->empty()) co_return {};
        if (after.empty()) log::info("converting the index to version 2");
        if (rows->size() == kBlockMapsAtOnce) drop_last_object(*rows);
        after = rows->back().key;

        Conversion conversion{.data_blocks = data_blocks};
        Batch batch;
        for (const Row& row : *rows) {
            if (!conversion.add(row)) co_return fail(Code::corrupt, "the index holds a malformed block map");
            batch.push_back({row.key});
        }
        for (const auto& [object, extents] : conversion.objects) {
            for (std::uint32_t page = 0; page < kPagesPerObject; ++page) {
                if (const auto part = page_of(extents, page); !part.empty())
                    batch.push_back(page_row(object, page, part));
            }
        }
        if (auto written = co_await checksums.write(std::move(conversion.checksums)); !written)
            co_return written;
        if (auto written = co_await index.write(std::move(batch)); !written) co_return written;
    }
}

}  // namespace sheepfold::store
