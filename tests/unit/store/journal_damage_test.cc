// What tells damage to the journal or the index from a torn write.
#include "model.h"

namespace sheepfold::store::rig {
namespace {

/// Two writes of two blocks, each in a frame of three. The second is in blocks 3 to 5 of the journal.
void write_twice(Rig& rig) {
    ASSERT_TRUE(rig.open());
    ASSERT_TRUE(rig.write(0, {0, 2}, 1));
    ASSERT_TRUE(rig.write(0, {0, 2}, 2));
}

void expect_no_older_data(Rig& rig) {
    if (const auto opened = rig.open(); !opened) {
        EXPECT_TRUE(opened.error().message.contains("the journal is damaged")) << opened.error().message;
        return;
    }
    for (const Stamp stamp : rig.read(0, {0, 2})) EXPECT_TRUE(stamp == 2 || stamp == kDamaged) << stamp;
}

void damage_the_last_write_after(const std::function<void(Rig&)>& ending) {
    for (std::uint64_t block = 3; block < 6; ++block) {
        for (const std::size_t byte : {0, 8, 40, 110}) {
            Rig rig;
            write_twice(rig);
            ending(rig);
            rig.crash(Crash::power_cut);
            rig.disk.journal.flip_bit(block, byte * 8);
            expect_no_older_data(rig);
        }
    }
}

TEST(JournalDamage, InTheLastWriteIsNoTornTailAfterACleanStop) {
    damage_the_last_write_after([](Rig& rig) { ASSERT_TRUE(rig.host.finish(rig.store->close()).value()); });
}

TEST(JournalDamage, NorAfterAShortLull) {
    damage_the_last_write_after([](Rig& rig) { rig.world.run_for(150ms); });
}

TEST(JournalDamage, NorSoonAfterItWasReplayed) {
    damage_the_last_write_after([](Rig& rig) {
        rig.crash(Crash::kill);
        ASSERT_TRUE(rig.open());
        rig.world.run_for(150ms);
    });
}

TEST(JournalDamage, AfterACleanStopNoneOfItMatters) {
    Rig rig;
    write_twice(rig);
    ASSERT_TRUE(rig.host.finish(rig.store->close()).value());
    rig.crash(Crash::power_cut);
    for (std::uint64_t block = 0; block < 6; ++block) rig.disk.journal.flip_bit(block, 0);
    for (int life = 0; life < 2; ++life) {
        ASSERT_TRUE(rig.open());
        EXPECT_EQ(rig.read(0, {0, 2}), std::vector<Stamp>(2, 2));
        rig.crash(Crash::power_cut);
    }
}

TEST(JournalDamage, ACleanStopTakesTheWritesUnderWayAndNoLaterOnes) {
    Rig rig;
    ASSERT_TRUE(rig.open());
    rig.disk.data.slow_writes_by(20ms);
    const auto written = rig.host.begin(rig.writing(0, {0, 64}, 1));
    rig.world.run_for(1ms);
    ASSERT_TRUE(rig.host.finish(rig.store->close()).value());
    EXPECT_TRUE(written->value());
    EXPECT_FALSE(rig.write(1, {0, 1}, 2));
    EXPECT_FALSE(rig.host.finish(rig.store->commit({.updates = {Update::removal(object(0))}})).value());
    EXPECT_EQ(rig.failures, 0U);

    rig.crash(Crash::power_cut);
    rig.disk.journal.flip_bit(0, 110 * 8UL);
    ASSERT_TRUE(rig.open());
    EXPECT_EQ(rig.read(0, {0, 64}), std::vector<Stamp>(64, 1));
}

TEST(JournalDamage, AnIndexThatTheJournalHasLeftBehindIsRefused) {
    // Frames of two blocks put a newer header where replay begins, and those of three put data there.
    for (const std::uint32_t blocks : {1U, 2U}) {
        Rig rig;
        write_twice(rig);
        ASSERT_TRUE(rig.checkpoint());
        const auto older = rig.disk.index.rows();
        for (Stamp stamp = 3; stamp < 600; ++stamp) ASSERT_TRUE(rig.write(0, {0, blocks}, stamp));
        rig.crash(Crash::kill);
        rig.disk.index.rows() = older;
        const auto opened = rig.open();
        ASSERT_FALSE(opened);
        EXPECT_TRUE(opened.error().message.contains("the index is older than the journal"));
    }
}

TEST(JournalDamage, AJournalThatTheIndexHasLeftBehindIsRefused) {
    Rig rig;
    write_twice(rig);
    sim::SimFile older(rig.disk.drive);
    older.copy_from(rig.disk.journal);
    ASSERT_TRUE(rig.write(0, {0, 2}, 3));
    ASSERT_TRUE(rig.checkpoint());
    ASSERT_TRUE(rig.write(0, {0, 2}, 4));
    rig.crash(Crash::kill);
    rig.disk.journal.copy_from(older);
    const auto opened = rig.open();
    ASSERT_FALSE(opened);
    EXPECT_TRUE(opened.error().message.contains("older than the index"));
}

}  // namespace
}  // namespace sheepfold::store::rig
