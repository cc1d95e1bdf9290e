#include "model.h"

namespace sheepfold::store::rig {
namespace {

TEST(Store, SurvivesAPowerCutAtEveryStep) {
    bool finished = false;
    for (unsigned steps = 0; !finished && !HasFailure(); ++steps) {
        SCOPED_TRACE(steps);
        Rig rig(Seed(3));
        Model model(rig);
        ASSERT_TRUE(rig.open());
        model.start_work(25);
        for (unsigned step = 0; step < steps; ++step) rig.world.step();
        finished = !model.working();
        if (finished) {
            EXPECT_GT(rig.disk.index.rows().size(), 1U) << "the work must include a checkpoint";
        }
        rig.crash(Crash::power_cut);
        ASSERT_TRUE(rig.open());
        model.verify_after_restart();
    }
}

TEST(Store, SurvivesCrashAfterCrashWhileItsJournalWraps) {
    for (std::uint64_t seed = 1; seed <= 8 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        Rig rig{Seed(seed)};
        Model model(rig);
        sim::Dice& dice = rig.world.dice();
        rig.disk.drive.latency.spike = 10ms;
        for (int life = 0; life < 40 && !HasFailure(); ++life) {
            if (dice.one_in(4)) {
                (void)rig.host.finish(rig.opening(), dice.between(0ms, 3ms));
                rig.crash(Crash::power_cut);
            }
            ASSERT_TRUE(rig.open());
            model.verify_after_restart();
            model.start_work(1000);
            rig.world.run_for(dice.between(0ms, 40ms));
            rig.crash(dice.one_in(3) ? Crash::kill : Crash::power_cut);
        }
        const Superblock super = **rig.host.finish(Index(rig.disk.index).read_superblock()).value();
        EXPECT_GT(super.journal_start, 3 * super.journal_blocks);
    }
}

TEST(Store, RefusesAWriteThatLeavesAGap) {
    Rig rig;
    ASSERT_TRUE(rig.open());
    ASSERT_TRUE(rig.write(0, {0, 1}, 1));
    EXPECT_FALSE(rig.host.finish(rig.store->write(write_of(object(0), {0, 1}, {Epoch(1), 2}, 3))).value());
    EXPECT_EQ(rig.read(0, {0, 2}), (std::vector<Stamp>{1, kAbsent}));
}

TEST(Store, KeepsTheOldDataWholeIfALargeWritesRecordCouldOvertakeItsData) {
    for (std::uint64_t seed = 1; seed <= 20; ++seed) {
        Rig rig{Seed(seed)};
        ASSERT_TRUE(rig.open());
        ASSERT_TRUE(rig.write(0, {0, 64}, 1));
        rig.disk.data.slow_writes_by(100ms);
        EXPECT_FALSE(rig.host.finish(rig.writing(0, {0, 64}, 2), 50ms));
        rig.crash(Crash::power_cut);
        ASSERT_TRUE(rig.open());
        EXPECT_EQ(rig.read(0, {0, 64}), std::vector<Stamp>(64, 1));
    }
}

TEST(Store, GivesMostOfItsCapacityToUserData) {
    for (const auto& [capacity, percent] : {std::pair(512 * kMiB, 50U), std::pair(8 * kGiB, 90U)}) {
        Rig rig(Seed(1), capacity);
        ASSERT_TRUE(rig.open());
        EXPECT_GE(rig.fill() * kObjectBytes, capacity / 100 * percent);
        EXPECT_LE(rig.disk.data.size() + rig.disk.journal.size(), capacity);
    }
}

TEST(Store, TakesOverwritesWithoutEndAt85PercentFull) {
    Rig rig(Seed(1), 512 * kMiB);
    ASSERT_TRUE(rig.open());
    const auto objects = static_cast<std::uint32_t>(rig.store->room() * 85 / 100 / kBlocksPerObject);
    ASSERT_EQ(rig.fill(objects), objects);
    std::vector expected(objects, std::vector<Stamp>(kBlocksPerObject, 1));
    sim::Dice& dice = rig.world.dice();
    for (std::uint64_t written = 0, stamp = 2; written < 3 * rig.capacity; ++stamp) {
        const std::uint32_t index = dice.below(objects);
        const std::uint32_t count = dice.between(1U, dice.one_in(2) ? kMaxInlineBlocks : 256U);
        const BlockRange range{.first = dice.between(0U, kBlocksPerObject - count), .count = count};
        if (rig.store->room() < count) {
            ASSERT_TRUE(rig.checkpoint());
        }
        ASSERT_GE(rig.store->room(), count);
        ASSERT_TRUE(rig.write(index, range, stamp));
        std::fill_n(&expected[index][range.first], count, stamp);
        written += count * kBlockBytes;
    }
    for (std::uint32_t index = 0; index < objects; ++index)
        ASSERT_EQ(rig.read(index, kWholeObject), expected[index]);
}

/// Fills the reserve too. The store must then refuse, restart, and take deletes.
void expect_orderly_fullness(Rig& rig) {
    std::uint32_t index = 0;
    Result<> written;
    while ((written = rig.write(index, {0, index % 2 == 0 ? 200U : 8U}, 1))) ++index;
    EXPECT_EQ(written.error().code, Code::full);
    EXPECT_EQ(rig.store->room(), 0U);
    EXPECT_FALSE(rig.store->table().find(object(index)).exists());

    rig.crash(Crash::power_cut);
    ASSERT_TRUE(rig.open());
    EXPECT_EQ(rig.read(0, {0, 200}), std::vector<Stamp>(200, 1));
    ASSERT_TRUE(rig.host.finish(rig.store->commit({.updates = {Update::removal(object(0))}})).value());
    EXPECT_TRUE(rig.write(index, {0, 200}, 2));
    EXPECT_EQ(rig.failures, 0U);
}

TEST(Store, AtItsCapacityRefusesWritesAndStillRestartsAndDeletes) {
    Rig rig;
    ASSERT_TRUE(rig.open());
    expect_orderly_fullness(rig);
}

TEST(Store, OnAFullFileSystemDoesTheSameAndGoesOnOnceThereIsSpace) {
    Rig rig;
    rig.disk.drive.free_bytes = 30 * kMiB;
    ASSERT_TRUE(rig.open());
    expect_orderly_fullness(rig);
    rig.disk.drive.free_bytes = kGiB;
    EXPECT_TRUE(rig.world.run_until([&] { return rig.store->room() > kBlocksPerObject; }, 10s));
}

TEST(Store, EndsAtItsFirstFailedSync) {
    for (const std::uint32_t blocks : {1U, 64U, 0U}) {
        Rig rig;
        ASSERT_TRUE(rig.open());
        ASSERT_TRUE(rig.write(0, {0, 4}, 1));
        rig.disk.drive.fail_next_sync = true;
        EXPECT_FALSE(blocks > 0 ? rig.write(1, {0, blocks}, 2) : rig.checkpoint());
        EXPECT_FALSE(rig.write(2, {0, 1}, 3));
        EXPECT_EQ(rig.failures, 1U);
        rig.crash(Crash::power_cut);
        ASSERT_TRUE(rig.open());
        EXPECT_EQ(rig.read(0, {0, 4}), std::vector<Stamp>(4, 1));
    }
}

TEST(Store, TellsAnUnreadableBlockFromADiskThatHasGone) {
    Rig rig;
    ASSERT_TRUE(rig.open());
    ASSERT_TRUE(rig.write(0, {0, 1}, 1));
    ASSERT_TRUE(rig.checkpoint());
    rig.disk.data.fail_next_reads(2);
    EXPECT_EQ(rig.read(0, {0, 1}), std::vector{kDamaged});
    EXPECT_EQ(rig.failures, 0U);

    rig.disk.drive.broken = true;
    (void)rig.read(0, {0, 1});
    EXPECT_EQ(rig.failures, 1U);
}

TEST(Store, NeverPassesOffADamagedJournalAsGood) {
    // Each write makes a frame of three blocks. Damage to the last cannot be told from a torn write.
    constexpr std::uint32_t kWrites = 4;
    for (std::uint64_t block = 0; block < 3 * (kWrites - 1); ++block) {
        for (const std::size_t byte : {0, 8, 30, 40, 70, 110}) {
            Rig rig;
            ASSERT_TRUE(rig.open());
            for (std::uint32_t index = 0; index < kWrites; ++index)
                ASSERT_TRUE(rig.write(index, {0, 2}, index + 1));
            rig.crash(Crash::kill);
            rig.disk.journal.flip_bit(block, byte * 8);
            if (const auto opened = rig.open(); block % 3 == 0) {
                ASSERT_FALSE(opened);
                EXPECT_TRUE(opened.error().message.contains("the journal is damaged"));
                continue;
            }
            for (std::uint32_t index = 0; index < kWrites; ++index) {
                std::vector<Stamp> expected(2, index + 1);
                if (index == block / 3) expected[block % 3 - 1] = kDamaged;
                EXPECT_EQ(rig.read(index, {0, 2}), expected);
            }
        }
    }
}

TEST(Store, NeverPassesOffADamagedIndexAsGood) {
    for (std::uint64_t seed = 1; seed <= 60; ++seed) {
        Rig rig{Seed(seed)};
        ASSERT_TRUE(rig.open());
        // No two blocks are alike, or a place that is off by one would still give the right bytes.
        for (std::uint32_t block = 0; block < 128; ++block)
            ASSERT_TRUE(rig.write(block / 64, {block % 64, 1}, block + 1));
        ASSERT_TRUE(rig.checkpoint());
        rig.crash(Crash::kill);

        sim::Dice& dice = rig.world.dice();
        auto& [key, value] = dice.pick(rig.disk.index.rows());
        if (key.starts_with('e') && dice.one_in(2)) {
            dice.pick(value) ^= 1;
        } else {
            value.resize(dice.below(value.size()));
        }
        if (!rig.open()) continue;
        unsigned damaged = 0;
        Stamp written = 0;
        for (std::uint32_t index = 0; index < 2; ++index) {
            for (const Stamp stamp : rig.read(index, {0, 64})) {
                damaged += stamp == kDamaged ? 1 : 0;
                ASSERT_TRUE(stamp == ++written || stamp == kDamaged) << seed;
            }
        }
        EXPECT_GT(damaged, 0U) << seed;
    }
}

TEST(Store, RefusesAnUnknownFormatByItsNumberAndChangesNothing) {
    Rig rig;
    ASSERT_TRUE(rig.open());
    rig.crash(Crash::kill);
    rig.disk.index.rows().at("s").replace(0, 4, encode_fields(std::uint32_t{77}));
    const auto before = rig.disk.index.rows();
    const auto opened = rig.open();
    ASSERT_FALSE(opened);
    EXPECT_TRUE(opened.error().message.contains("version 77"));
    EXPECT_EQ(rig.disk.index.rows(), before);
}

}  // namespace
}  // namespace sheepfold::store::rig
