#include "sim/scenarios/story.h"

namespace sheepfold::sim {
namespace {

/// A Story with a guest that writes one block after another, and faults that leave the beats alone.
class SlowStory : public Story {
public:
    struct Pace {
        unsigned writes = 0;
        Duration longest{};
    };

    Pace write_for(std::size_t gateway, Duration time) {
        Client guest = client(gateway);
        Pace pace;
        for (const Duration end = cluster.world.now() + time; cluster.world.now() < end; ++pace.writes) {
            const Duration began = cluster.world.now();
            EXPECT_OK(guest.write({(pace.writes % kObjects) * kBlocksPerObject + kSpot.first}, 7));
            pace.longest = std::max(pace.longest, cluster.world.now() - began);
            pass(kThinkTime);
        }
        return pace;
    }

    /// For 2 s at a time, until `mend`.
    void stall_disk(std::size_t number, Duration respite = 100ms) {
        node(number).disk().drive.stalled_until = cluster.world.now() + 2s;
        cluster.world.after(2s + respite, [=, this, round = round_] {
            if (round == round_) stall_disk(number, respite);
        });
    }

    /// It runs for a moment twice a second, until `mend`.
    void starve(std::size_t number) {
        node(number).host.pause();
        cluster.world.after(450ms, [=, this, round = round_] {
            node(number).host.resume();
            if (round == round_) cluster.world.after(10ms, [=, this] { starve(number); });
        });
    }

    /// Between that node and `other`, or all other nodes.
    void drop_large_frames(std::size_t number, std::optional<std::size_t> other = {},
                           Verdict fate = Verdict::hold) {
        cluster.fabric.set_tap([=, this](const Frame& frame) {
            const auto joins = [&](const Host& one, const Host& two) {
                return is(one, number) && (other ? is(two, *other) : two.name() != "op");
            };
            const bool large = frame.header.head_bytes + frame.header.data_bytes > 1400;
            return large && (joins(frame.from, frame.to) || joins(frame.to, frame.from)) ? fate
                                                                                         : Verdict::deliver;
        });
    }

    void mend() {
        ++round_;
        release();
    }

    static std::string all_but(std::size_t number, std::string all = "012") { return all.erase(number, 1); }

    static constexpr Duration kThinkTime = 100ms;

private:
    unsigned round_ = 0;
};

class Slow : public testing::Test, public SlowStory {};

TEST(SlowNode, WhoseDiskStallsIsSetAsideEvenAsMasterAndReturnsOnlyOnceMended) {
    for (const Duration respite : {100ms, 2000ms}) {
        for (const std::size_t victim : {0, 2}) {
            SCOPED_TRACE(testing::PrintToString(std::pair(respite.count(), victim)));
            SlowStory story;
            ASSERT_OK(story.begin(3));
            story.stall_disk(victim, respite);
            story.write_for(1, 15s);
            EXPECT_LT(story.write_for(1, 3s).longest, 100ms);
            story.pass(30s);
            EXPECT_EQ(story.table(1), "012 " + SlowStory::all_but(victim));
            ASSERT_OK(story.write_image(1, 2));
            story.mend();
            EXPECT_TRUE(story.ends_with_image(2));
        }
    }
}

TEST(SlowNode, BehindAPortThatDropsLargeFramesHoldsUpNoWriteForTenSeconds) {
    for (const Verdict fate : {Verdict::hold, Verdict::reset}) {
        for (std::size_t victim = 0; victim < 3; ++victim) {
            SCOPED_TRACE(testing::PrintToString(std::pair(static_cast<int>(fate), victim)));
            SlowStory story;
            // Node 0 is the master, and owns the VDI.
            ASSERT_OK(story.begin(3));
            const std::size_t gateway = victim == 1 ? 2 : 1;
            story.drop_large_frames(victim, {}, fate);
            if (victim == 0 && fate == Verdict::hold) story.client(0).begin_write(kSpot, 7);
            EXPECT_LT(story.write_for(gateway, 12s).longest, 10s);
            const std::string table = story.table(gateway);
            EXPECT_EQ(story.members(gateway), SlowStory::all_but(victim));
            story.pass(20s);
            EXPECT_EQ(story.table(gateway), table);
            ASSERT_OK(story.write_image(gateway, 2));
            story.mend();
            EXPECT_TRUE(story.ends_with_image(2));
        }
    }
}

TEST_F(Slow, OneEndOfASingleBadLinkIsSetAside) {
    ASSERT_OK(begin(3));
    drop_large_frames(0, 1);
    client(0).begin_write(kSpot, 7);
    pass(30s);
    EXPECT_TRUE(table(2) == "012 02" || table(2) == "012 12") << table(2);
    EXPECT_LT(write_for(2, 1s).longest, 100ms);
    mend();
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Slow, ASheepThatSeldomRunsIsSetAside) {
    ASSERT_OK(begin(3));
    starve(0);
    write_for(1, 15s);
    EXPECT_LT(write_for(1, 3s).longest, 100ms);
    pass(30s);
    EXPECT_EQ(table(1), "012 12");
    mend();
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Slow, ANodeThatTurnsSlowAgainStaysOutLonger) {
    ASSERT_OK(begin(3));
    ASSERT_OK(cluster.admin.set(cluster.address(0), kUnstablePenalty, 20));
    for (const Duration hold_out : {20s, 40s}) {
        stall_disk(2);
        while (members(0) == "012") write_for(0, 100ms);
        mend();
        pass(hold_out - 3s);
        EXPECT_EQ(members(0), "01");
        EXPECT_TRUE(ends_with_image(1));
    }
}

TEST_F(Slow, NobodyIsWhenAllDisksAre) {
    ASSERT_OK(begin(3));
    for (std::size_t number = 0; number < 3; ++number) {
        stall_disk(number);
        pass(700ms);
    }
    write_for(0, 40s);
    EXPECT_EQ(table(0), "012");
}

TEST_F(Slow, NobodyIsWhenAllLinksAre) {
    ASSERT_OK(begin(3));
    cluster.fabric.set_latency({.least = 100ms, .most = 150ms});
    write_for(0, 40s);
    EXPECT_EQ(table(0), "012");
}

TEST_F(Slow, NobodyIsForADiskThatOnlyTakesLongerOrStallsNowAndThen) {
    ASSERT_OK(begin(3));
    node(1).disk().drive.latency = {.least = 5ms, .most = 30ms};
    stall_disk(2, 8s);
    write_for(0, 40s);
    EXPECT_EQ(table(0), "012");
}

TEST_F(Slow, ANodeStaysWhileMinCopiesNeedsIt) {
    ASSERT_OK(begin(4, 4));
    ASSERT_OK(cluster.admin.create(cluster.address(0), "safer", kObjectBytes, 7));
    stall_disk(1);
    write_for(0, 25s);
    EXPECT_EQ(table(0), "0123");
}

TEST_F(Slow, ANodeStaysWhileTheQuorumNeedsIt) {
    ASSERT_OK(begin(2, 2));
    stall_disk(1);
    write_for(0, 25s);
    EXPECT_EQ(table(0), "01");
}

TEST_F(Slow, ANodeStaysWhileItHasTheOnlyCopyOfAVdi) {
    ASSERT_OK(begin(3));
    ASSERT_OK(cluster.admin.create(cluster.address(0), "single", kObjects * kObjectBytes, 1));
    stall_disk(2);
    write_for(0, 25s);
    EXPECT_EQ(table(0), "012");
    ASSERT_OK(cluster.admin.remove(cluster.address(0), "single"));
    EXPECT_TRUE(comes_to_members(0, "01"));
}

TEST_F(Slow, ANodeStaysUntilAnotherHasCaughtUpFromIt) {
    ASSERT_OK(begin(2, 2));
    ASSERT_OK(cluster.admin.set(cluster.address(0), kRecoveryEnabled, 0));
    node(1).terminate();
    ASSERT_TRUE(comes_to_members(0, "0"));
    ASSERT_OK(write_image(0, 2));
    // With a third vote, the quorum does not need node 0.
    Machine& voter = cluster.add_machine();
    voter.config.gateway = true;
    voter.start();
    ASSERT_TRUE(comes_to_members(0, "02"));
    stall_disk(0);
    ASSERT_OK(client(0).write(kSpot, 7));
    pass(10s);
    node(1).start();
    pass(40s);
    EXPECT_EQ(table(2), "01 0 02 012");
    ASSERT_OK(cluster.admin.set(cluster.address(1), kRecoveryEnabled, 1));
    cluster.world.run_until([&] { return members(2) == "12"; }, 5min);
    EXPECT_EQ(table(2), "01 0 02 012 12");
    EXPECT_TRUE(reads_image(1, 2));
}

TEST_F(Slow, ANodeStaysUntilTheHeirsOfALostOneHaveCopiedFromIt) {
    ASSERT_OK(begin(5, 2));
    ASSERT_OK(cluster.admin.set(cluster.address(0), kRecoveryEnabled, 0));
    node(4).crash();
    ASSERT_TRUE(comes_to_members(0, "0123"));
    stall_disk(3);
    write_for(0, 15s);
    ASSERT_OK(cluster.admin.set(cluster.address(0), kLeaveGrace, 0));
    pass(3s);
    EXPECT_EQ(table(0), "01234 0123 0123");
}

TEST_F(Slow, ANodeThatWasSetAsideReturnsWhenItIsNeeded) {
    ASSERT_OK(begin(3));
    stall_disk(0);
    write_for(1, 14s);
    ASSERT_EQ(members(2), "12");
    node(1).crash();
    ASSERT_OK(write_image(2, 2));
    EXPECT_EQ(members(2), "02");
    EXPECT_TRUE(reads_image(2, 2));
}

TEST_F(Slow, ASheepWhoseDiskHangsStillEndsWhenToldTo) {
    ASSERT_OK(begin(3));
    node(2).disk().drive.stalled_until = cluster.world.now() + 1h;
    node(2).terminate();
    EXPECT_TRUE(cluster.world.run_until([&] { return !node(2).running(); }, 30s));
}

TEST_F(Slow, NobodyIsSetAsideBesideASheepOfLevelOne) {
    cluster.add_machine().config.level = kLevel1;
    ASSERT_OK(begin(3));
    stall_disk(2);
    write_for(0, 25s);
    EXPECT_EQ(table(0), "012");
}

TEST(EpochStorm, ANewHostBehindABadPortJoinsOnlyOnceItIsMended) {
    SlowStory story;
    ASSERT_OK(story.begin(3));
    story.cluster.add_machine();
    story.drop_large_frames(3);
    story.node(3).start();
    EXPECT_LT(story.write_for(0, 45s).longest, 100ms);
    EXPECT_EQ(story.table(0), "012");
    story.mend();
    EXPECT_TRUE(story.ends_with_image(1));
}

TEST(EpochStorm, ANewHostWithOneBadLinkCostsTwoEpochs) {
    for (std::size_t other = 0; other < 3; ++other) {
        SCOPED_TRACE(other);
        SlowStory story;
        ASSERT_OK(story.begin(3));
        story.cluster.add_machine();
        story.drop_large_frames(3, other);
        story.node(3).start();
        EXPECT_LT(story.write_for(other, 25s).longest, 10s);
        EXPECT_LE(story.epoch(0).value, 3U) << story.table(0);
        story.mend();
        EXPECT_TRUE(story.ends_with_image(1));
    }
}

TEST(EpochStorm, WritesThatKeepFailingEndEverFewerEpochs) {
    Story story;
    ASSERT_OK(story.begin(3));
    story.cluster.fabric.set_tap([](const Frame& frame) {
        return frame.header.method == wire::Method::write ? Verdict::reset : Verdict::deliver;
    });
    Client guest = story.client(0);
    const Pending<> write = guest.begin_write(kSpot, 7);
    story.pass(30s);
    EXPECT_LE(story.epoch(0).value, 20U);
    story.release();
    EXPECT_OK(guest.await(write));
    EXPECT_TRUE(story.ends_with_image(1));
}

TEST(EpochStorm, ANeededNodeThatKeepsCrashingJoinsEverMoreSeldom) {
    Story story;
    ASSERT_OK(story.begin(3, 1));
    for (const Duration end = story.cluster.world.now() + 30s; story.cluster.world.now() < end;) {
        story.node(2).crash();
        story.pass(100ms);
        story.node(2).start();
        story.pass(400ms);
    }
    EXPECT_LE(story.epoch(0).value, 36U);
    EXPECT_TRUE(story.ends_with_image(1));
}

}  // namespace
}  // namespace sheepfold::sim
