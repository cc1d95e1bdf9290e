// A store whose file system or capacity leaves it less than it was told or has taken.
#include "model.h"

namespace sheepfold::store::rig {
namespace {

TEST(StoreRoom, FollowsTheFileSystemBeforeAnyWriteFails) {
    Rig rig(Seed(1), 512 * kMiB);
    ASSERT_TRUE(rig.open());
    const std::uint64_t room = rig.store->room();
    EXPECT_EQ(rig.store->usable_bytes(), rig.capacity);

    rig.disk.drive.free_bytes = 20 * kMiB;
    ASSERT_TRUE(rig.world.run_until([&] { return rig.store->room() < room; }, 2s));
    const std::uint64_t taken = rig.disk.journal.size() + rig.disk.data.size();
    EXPECT_GE(rig.store->usable_bytes(), taken + 20 * kMiB);
    EXPECT_LE(rig.store->usable_bytes(), taken + 22 * kMiB);

    const std::uint64_t promised = rig.store->room() / kBlocksPerObject;
    EXPECT_EQ(rig.fill(), promised);
    EXPECT_GT(promised, 5U);

    rig.disk.drive.free_bytes = kGiB;
    EXPECT_TRUE(rig.world.run_until([&] { return rig.store->usable_bytes() == rig.capacity; }, 2s));
}

TEST(StoreRoom, AboveItsCapacityGuestsGetNoneButWhatFreesSpaceGoesOn) {
    Rig rig(Seed(1), 128 * kMiB);
    ASSERT_TRUE(rig.open());
    ASSERT_EQ(rig.fill(20), 20U);
    rig.crash(Crash::kill);
    const std::uint64_t file_bytes = rig.disk.data.size();

    rig.capacity = 64 * kMiB;
    ASSERT_TRUE(rig.open());
    EXPECT_EQ(rig.store->room(), 0U);
    EXPECT_GE(rig.store->room_with_half_reserve(), kBlocksPerObject);
    for (std::uint32_t index = 0; index < 20; ++index) ASSERT_TRUE(rig.write(index, kWholeObject, 2));
    EXPECT_EQ(rig.read(19, kWholeObject), std::vector<Stamp>(kBlocksPerObject, 2));
    EXPECT_EQ(rig.disk.data.size(), file_bytes);
}

TEST(StoreRoom, ATinyCacheLosesNothing) {
    Rig rig;
    rig.cache_bytes = 200;
    Model model(rig);
    for (int life = 0; life < 4; ++life) {
        ASSERT_TRUE(rig.open());
        model.verify_after_restart();
        model.start_work(60);
        ASSERT_TRUE(rig.world.run_until([&] { return !model.working(); }, 60s));
        rig.crash(Crash::power_cut);
    }
}

}  // namespace
}  // namespace sheepfold::store::rig
