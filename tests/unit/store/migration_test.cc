// An index of version 1. The tests on real processes open those that the release itself has written.
#include "rig.h"
#include "storage/store/index_rows.h"

namespace sheepfold::store::rig {
namespace {

/// More than one batch of block maps, with an object across the border.
constexpr std::uint32_t kOldObjects = 280;
constexpr std::uint32_t kOldPages = 15;

/// The first block of each of 15 pages is data, and the second zero.
void write_version_1(Rig& rig) {
    ASSERT_TRUE(rig.open());
    rig.crash(Crash::kill);
    auto& rows = rig.disk.index.rows();
    rows.at("s").replace(0, 4, encode_fields(std::uint32_t{1}));
    rig.disk.checksums.copy_from(sim::SimFile(rig.disk.drive));
    ASSERT_TRUE(rig.host.finish(rig.disk.data.grow(32 * kMiB)).value());
    Encoder bitmap;
    for (std::uint64_t word = 0; word < Allocator::kChunkBlocks / 64; ++word)
        bitmap.put(word * 64 < std::uint64_t{kOldObjects} * kOldPages ? UINT64_MAX : 0);
    rows[key_of(RowKind::bitmap, std::uint64_t{0})] = bitmap.take();
    for (std::uint32_t index = 0; index < kOldObjects; ++index) {
        const Buffer data = sim::stamped(index + 1, kOldPages);
        const Bytes bytes = data.bytes();
        const std::uint64_t first = std::uint64_t{index} * kOldPages;
        ASSERT_TRUE(
            rig.host
                .finish(rig.disk.data.write(first * kBlockBytes, std::span(&bytes, 1), Durability::on_return))
                .value());
        rows[key_of(RowKind::object, object(index))] = encode_fields(Version{Epoch(1), 1}, Version());
        for (std::uint8_t page = 0; page < kOldPages; ++page) {
            rows[key_of(RowKind::block_map, object(index), page)] =
                encode_fields(std::uint64_t{1}, std::uint64_t{2}, first + page,
                              block_checksum(object(index), page * kBlocksPerPage, block_at(data, 0)));
        }
    }
}

TEST(Migration, SurvivesAPowerCutAtEveryStep) {
    Rig original;
    write_version_1(original);
    bool finished = false;
    for (unsigned steps = 0; !finished && !HasFailure(); ++steps) {
        SCOPED_TRACE(steps);
        Rig rig{Seed(steps + 1)};
        rig.disk.copy_from(original.disk);
        const auto opened = rig.host.begin(rig.opening());
        for (unsigned step = 0; step < steps; ++step) rig.world.step();
        finished = opened->has_value();
        rig.crash(Crash::power_cut);
        ASSERT_TRUE(rig.open());
        for (std::uint32_t index = 0; index < kOldObjects; ++index) {
            for (const std::uint32_t page : {0U, kOldPages - 1})
                ASSERT_EQ(rig.read(index, {page * kBlocksPerPage, 3}),
                          (std::vector<Stamp>{index + 1, 0, kAbsent}));
        }
        EXPECT_FALSE(rig.disk.index.rows().lower_bound("p")->first.starts_with('p'));
    }
}

}  // namespace
}  // namespace sheepfold::store::rig
