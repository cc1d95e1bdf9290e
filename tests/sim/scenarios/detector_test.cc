#include "sim/scenarios/story.h"

namespace sheepfold::sim {
namespace {

using pb::Control;

class Detection : public testing::Test, public Story {
protected:
    /// Image 2 has been acknowledged.
    static void expect_no_stale_read(Client& reader) {
        const auto read = reader.await(reader.begin_read({0}), 3s);
        EXPECT_TRUE(!read || *read == 2);
    }

    /// The master and its successor lose sight of the VDI's owner. It renews its lease with the other two,
    /// until FLUSH cuts it off from them as well.
    void drop_a_node_with_a_fresh_lease(bool master_dies) {
        ASSERT_OK(begin(5, 5));
        const std::vector<Member> ranks = records_on(node(0).disk()).back()->members;
        const std::size_t successor = ranks[1].zone.value;
        const std::size_t owner = ranks[4].zone.value;
        Client reader = client(owner);
        Client writer = client(successor);
        ASSERT_OK(reader.read({0}));
        cluster.cut(owner, 0);
        cluster.cut(owner, successor);
        pass(1400ms);
        bool dropped = false;
        cluster.fabric.set_tap([&](const Frame& frame) {
            const Control control = control_in(frame);
            if (control.has_flush() && !dropped) cluster.isolate(owner);
            dropped |= control.has_view_ack();
            if (dropped && master_dies) node(0).crash();
            return Verdict::deliver;
        });
        ASSERT_TRUE(until([&] { return dropped; }));
        release();
        ASSERT_EQ(reader.await(reader.begin_read({0}), 10ms).value_or(0), 1U) << "its lease must still run";
        ASSERT_OK(writer.write({0}, 2));
        expect_no_stale_read(reader);
        ASSERT_OK(write_image(successor, 2));
        cluster.heal();
        EXPECT_TRUE(ends_with_image(2));
    }
};

TEST_F(Detection, NobodyWritesBehindTheBackOfANodeWhoseCorosyncStopped) {
    cluster.groups.proves_death = false;
    ASSERT_OK(begin(3));
    Client reader = client(0);
    cluster.groups.set_hidden(node(0).host, true);
    pass(10s);
    EXPECT_EQ(table(1), "012");
    ASSERT_OK(write_image(1, 2));
    EXPECT_EQ(reader.read({0}).value_or(0), 2U);
    EXPECT_TRUE(ends_with_image(2));
}

TEST_F(Detection, ANodeThatRestartsTwentyTimesIsHeldOut) {
    ASSERT_OK(begin(3));
    for (Stamp round = 0; round < 20; ++round) {
        node(2).crash();
        pass(300ms);
        node(2).start();
        const Duration next = cluster.world.now() + 500ms;
        ASSERT_OK(write_image(0, round + 2));
        pass(next - cluster.world.now());
    }
    EXPECT_EQ(members(0), "01");
    EXPECT_TRUE(ends_with_image(21));
    EXPECT_LE(epoch(0).value, 1U + 12U) << table(0);
}

TEST_F(Detection, AStoppedSheepIsDroppedWithinSecondsAndServesNothingStaleLater) {
    ASSERT_OK(begin(3));
    Client reader = client(0);
    node(0).host.pause();
    const Duration stopped = cluster.world.now();
    ASSERT_OK(write_image(1, 2));
    EXPECT_LT(cluster.world.now() - stopped, 3s);
    node(0).host.resume();
    expect_no_stale_read(reader);
    EXPECT_TRUE(ends_with_image(2));
    EXPECT_EQ(table(0), "012 12 012");
}

TEST_F(Detection, ALostHostPausesWritesOnlyUntilItIsSuspected) {
    cluster.groups.proves_death = false;
    ASSERT_OK(begin(3));
    Client writer = client(1);
    ASSERT_OK(writer.write({0}, 1));
    cluster.isolate(0);
    ASSERT_OK(writer.await(writer.begin_write({0}, 1), 1700ms));
    cluster.heal();
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Detection, ASheepWhoseDiskHangsIsDropped) {
    ASSERT_OK(begin(3));
    node(2).disk().drive.stalled_until = cluster.world.now() + 30s;
    ASSERT_OK(write_image(0, 2));
    EXPECT_EQ(table(0), "012 01");
    EXPECT_TRUE(ends_with_image(2));
}

TEST_F(Detection, ACutOffGatewayGetsNoLeaseFromNodesOfANewerEpoch) {
    ASSERT_OK(begin(3));
    Client reader = client(0);
    cluster.isolate(0);
    ASSERT_OK(write_image(1, 2));
    // It hears echoes again, but none of the messages that would teach it the new epoch.
    unsigned echoes = 0;
    cluster.fabric.set_tap([&](const Frame& frame) {
        const Control control = control_in(frame);
        echoes += is(frame.to, 0) && control.has_echo() && control.epoch() > 1 ? 1 : 0;
        const bool news =
            frame.header.method == wire::Method::control && !control.has_beat() && !control.has_echo();
        return is(frame.to, 0) && news ? Verdict::reset : Verdict::deliver;
    });
    cluster.heal();
    ASSERT_TRUE(until([&] { return echoes >= 2; }));
    expect_no_stale_read(reader);
    EXPECT_EQ(table(0), "012");
    release();
    EXPECT_TRUE(ends_with_image(2));
}

TEST_F(Detection, OneOfTwoMembersThatCannotReachEachOtherIsDropped) {
    ASSERT_OK(begin(3));
    cluster.cut(1, 2);
    cluster.cut(2, 1);
    pass(5s);
    const std::string left = members(0);
    ASSERT_TRUE(left == "01" || left == "02") << table(0);
    ASSERT_OK(write_image(left[1] - '0', 2));
    pass(70s);
    EXPECT_EQ(table(0), "012 " + left);
    cluster.heal();
    EXPECT_TRUE(ends_with_image(2));
}

TEST_F(Detection, TheMasterWaitsOutTheLeaseOfANodeThatItDrops) {
    drop_a_node_with_a_fresh_lease(false);
}

TEST_F(Detection, ItsSuccessorWaitsTooIfItDiesMeanwhile) {
    drop_a_node_with_a_fresh_lease(true);
}

/// With the cuts in place for good, the epochs must come to rest with at least `least` members, which serve.
void expect_rest(Story& story, std::size_t least) {
    const auto newest = [&] {
        std::size_t best = 0;
        for (std::size_t number = 1; number < story.cluster.machines.size(); ++number) {
            if (story.epoch(number) > story.epoch(best)) best = number;
        }
        return best;
    };
    story.pass(15s);
    const std::string table = story.table(newest());
    const std::string members = story.members(newest());
    EXPECT_GE(members.size(), least) << table;
    ASSERT_OK(story.write_image(members.back() - '0', 2)) << table;
    story.pass(6s);
    EXPECT_EQ(story.table(newest()), table);
    story.cluster.heal();
    EXPECT_TRUE(story.ends_with_image(2));
}

TEST(LastingCut, OfAnyOneLinkInOneDirectionCostsOneMember) {
    for (const std::size_t nodes : {3, 4}) {
        for (std::size_t link = 0; link < nodes * nodes; ++link) {
            if (link / nodes == link % nodes) continue;
            SCOPED_TRACE(testing::PrintToString(std::tuple(nodes, link / nodes, link % nodes)));
            Story story;
            ASSERT_OK(story.begin(nodes));
            story.cluster.cut(link / nodes, link % nodes);
            expect_rest(story, nodes - 1);
        }
    }
}

TEST(LastingCut, OfAllButOneOfANodesLinksCostsOnlyThatNode) {
    for (std::size_t victim = 0; victim < 5; ++victim) {
        for (std::size_t friendly = 0; friendly < 5; ++friendly) {
            if (friendly == victim) continue;
            SCOPED_TRACE(testing::PrintToString(std::pair(victim, friendly)));
            Story story;
            ASSERT_OK(story.begin(5, 5));
            for (std::size_t other = 0; other < 5; ++other) {
                if (other != victim && other != friendly) story.cluster.cut(victim, other);
            }
            expect_rest(story, 4);
        }
    }
}

TEST(LastingCut, OfSeveralOfTheMastersLinksCostsOnlyTheMaster) {
    Story story;
    ASSERT_OK(story.begin(5, 5));
    const Member master = records_on(story.node(0).disk()).back()->members.front();
    const std::size_t victim = master.address.port - kDefaultPort;
    story.cluster.cut(victim, (victim + 1) % 5);
    story.cluster.cut(victim, (victim + 2) % 5);
    expect_rest(story, 4);
}

TEST(LastingCut, KeepsOutANewNodeThatHasNeverReachedOneMember) {
    for (std::size_t member = 0; member < 3; ++member) {
        SCOPED_TRACE(member);
        Story story;
        ASSERT_OK(story.begin(3));
        Machine& joiner = story.cluster.add_machine();
        story.cluster.cut(3, member);
        joiner.start();
        expect_rest(story, 3);
    }
}

TEST(LastingCut, OfAnyLinksThatLeaveAQuorumItsMeshEndsInService) {
    for (std::uint64_t seed = 1; seed <= 24; ++seed) {
        SCOPED_TRACE(seed);
        Story story;
        ASSERT_OK(story.begin(5, 5));
        ASSERT_OK(story.cluster.admin.set(story.cluster.address(0), kRecoveryGrace, 1));
        Dice dice(Seed(story.cluster.world.dice().next() + seed));
        const std::array<std::size_t, 2> weak{dice.below(5U), dice.below(5U)};
        for (const std::size_t from : weak) {
            for (std::size_t to = 0; to < 5; ++to) {
                if (from != to && dice.one_in(2)) story.cluster.cut(from, to);
            }
        }
        if (seed % 2 == 0) {
            for (Machine& machine : story.cluster.machines) machine.crash();
            for (Machine& machine : story.cluster.machines) machine.start();
        }
        expect_rest(story, 3);
    }
}

}  // namespace
}  // namespace sheepfold::sim
