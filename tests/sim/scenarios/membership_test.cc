#include "sim/checks/history.h"
#include "sim/scenarios/story.h"

namespace sheepfold::sim {
namespace {

using pb::Control;

class Membership : public testing::Test, public Story {
protected:
    void join() { cluster.add_machine().start(); }
    bool is_vote(const Frame& frame, pb::Vote::Kind kind) {
        const Control control = control_in(frame);
        return control.has_vote() && control.vote().kind() == kind;
    }
};

TEST_F(Membership, AJoinersAckCountsEvenIfItIsTheFirst) {
    ASSERT_OK(begin(3));
    // The master's own disk is slow, so the joiner acks as early as it can.
    node(0).disk().drive.latency = {.least = 20ms, .most = 20ms};
    unsigned acks = 0;
    bool resumed = false;
    cluster.fabric.set_tap([&](const Frame& frame) {
        const Control control = control_in(frame);
        resumed |= control.has_resume();
        // Repeated acks would hide that the first was lost.
        const bool repeated = control.has_view_ack() && is(frame.from, 3) && ++acks > 1;
        return repeated && !resumed ? Verdict::hold : Verdict::deliver;
    });
    join();
    ASSERT_TRUE(until([&] { return resumed; }));
    release();
    EXPECT_TRUE(ends_with_image(1));
    EXPECT_EQ(table(0), "012 0123");
}

TEST_F(Membership, IoResumesOnlyAfterASlowMembersAck) {
    ASSERT_OK(begin(3));
    Client writer = client(0);
    bool resumed = false;
    const auto held = hold([&](const Frame& frame) {
        const Control control = control_in(frame);
        resumed |= control.has_resume();
        return control.has_view_ack() && is(frame.from, 2);
    });
    join();
    ASSERT_TRUE(until([&] { return *held > 0; }));
    const Pending<> write = writer.begin_write({1}, 7);
    pass(500ms);
    EXPECT_EQ(members(3), "0123");
    EXPECT_FALSE(resumed || *write);
    release();
    EXPECT_OK(writer.await(write));
    EXPECT_EQ(client(3).read({1}).value_or(0), 7U);
    EXPECT_TRUE(ends_with_image(1));
    EXPECT_EQ(table(3), "012 0123");
}

TEST_F(Membership, RecoveryWaitsForANodeThatTheMasterNeverHeardOf) {
    ASSERT_OK(begin(2, 2));
    ASSERT_OK(cluster.admin.set(cluster.address(0), kLeaveGrace, 0));
    node(0).crash();
    ASSERT_TRUE(comes_to_members(1, "1"));
    // Node 0 loses its place, so that the joiner gets a copy of everything.
    ASSERT_TRUE(until([&] { return epoch(1) == Epoch(3); }));
    join();
    ASSERT_OK(cluster.await_calm());
    node(1).terminate();
    ASSERT_TRUE(comes_to_members(2, "2"));
    ASSERT_OK(write_image(2, 2));
    node(2).crash();

    node(0).start();
    node(1).start();
    pass(10s);
    for (const std::size_t number : {0, 1}) EXPECT_EQ(status(number), "waiting for 127.0.0.1:7002");
    node(2).start();
    EXPECT_TRUE(ends_with_image(2));
}

TEST_F(Membership, AStaleNodeDoesNotCountTowardRecovery) {
    ASSERT_OK(begin(4));
    node(0).crash();
    ASSERT_TRUE(comes_to_members(1, "123"));
    ASSERT_OK(write_image(1, 2));
    for (const std::size_t number : {1, 2, 3}) node(number).crash(Crash::power_cut);

    node(3).start();
    node(0).start();
    pass(40s);
    EXPECT_EQ(table(3), "0123 123");
    EXPECT_TRUE(status(0).contains("127.0.0.1:7001, 127.0.0.1:7002")) << status(0);
    node(1).start();
    node(2).start();
    EXPECT_TRUE(ends_with_image(2));
}

TEST_F(Membership, ARecordThatAQuorumAcceptedIsDecidedAfterItsMasterDies) {
    ASSERT_OK(begin(3));
    std::set<const Host*> accepted;
    hold([&](const Frame& frame) {
        return is_vote(frame, pb::Vote::ACK) && (accepted.insert(&frame.from), true);
    });
    join();
    ASSERT_TRUE(until([&] { return accepted.size() == 2; }));
    node(0).crash();
    release();
    EXPECT_TRUE(ends_with_image(1));
    EXPECT_EQ(table(1), "012 0123 123");
}

TEST(MembershipChange, SurvivesItsMastersDeathAtEveryMessage) {
    for (const Crash how : {Crash::kill, Crash::power_cut}) {
        bool died = true;
        for (unsigned last = 1; died; ++last) {
            SCOPED_TRACE(last);
            Story story;
            ASSERT_OK(story.begin(3));
            unsigned seen = 0;
            story.cluster.fabric.set_tap([&](const Frame& frame) {
                const bool counts = frame.header.method == wire::Method::control && !narrate(frame).empty();
                if (counts && ++seen == last) story.node(0).crash(how);
                return Verdict::deliver;
            });
            story.cluster.add_machine().start();
            ASSERT_OK(story.cluster.await_calm());
            story.release();
            died = !story.node(0).running();
            ASSERT_TRUE(died || last > 20);
            ASSERT_OK(story.write_image(3, 2));
            if (died) story.node(0).start();
            ASSERT_TRUE(story.ends_with_image(2));
        }
    }
}

TEST_F(Membership, TheOldestNodeRejoinsAfterACutWithoutEvictingAnybody) {
    ASSERT_OK(begin(3));
    cluster.isolate(0);
    ASSERT_OK(write_image(1, 2));
    pass(10s);
    EXPECT_TRUE(status(0).starts_with("halted (no quorum")) << status(0);
    cluster.heal();
    EXPECT_TRUE(ends_with_image(2));
    EXPECT_EQ(table(0), "012 12 012");
}

TEST_F(Membership, TheOthersRecoverIfTheStaleFirstStarterDiesAfterTheRecoveryEpoch) {
    ASSERT_OK(begin(3));
    node(0).crash();
    ASSERT_OK(write_image(1, 2));
    node(1).crash();
    node(2).crash();

    node(0).start();
    pass(1s);
    cluster.fabric.set_tap([&](const Frame& frame) {
        if (control_in(frame).epoch() == 3 && is(frame.from, 0)) node(0).crash();
        return Verdict::deliver;
    });
    node(1).start();
    node(2).start();
    ASSERT_TRUE(until([&] { return !node(0).running(); }));
    EXPECT_TRUE(ends_with_image(2));
    EXPECT_TRUE(table(1).starts_with("012 12 0 ")) << table(1);
}

TEST_F(Membership, ASingleNodeGoesOnWhenTheOneItAdmittedDies) {
    ASSERT_OK(begin(1, 2));
    join();
    ASSERT_OK(cluster.await_calm());
    node(1).crash(Crash::power_cut);
    ASSERT_OK(write_image(0, 2));
    EXPECT_TRUE(ends_with_image(2));
    EXPECT_EQ(table(0), "0 01 0");
}

TEST_F(Membership, ARecordOfDeadIncarnationsIsLoggedAndFollowedByAnother) {
    ASSERT_OK(begin(3));
    std::set<const Host*> accepted;
    hold([&](const Frame& frame) {
        return is_vote(frame, pb::Vote::ACK) && (accepted.insert(&frame.from), true);
    });
    join();
    ASSERT_TRUE(until([&] { return accepted.size() == 2; }));
    for (Machine& machine : cluster.machines) machine.crash(Crash::power_cut);
    release();
    for (Machine& machine : cluster.machines) machine.start();
    EXPECT_TRUE(ends_with_image(1));
    const auto records = records_on(node(0).disk());
    ASSERT_GT(records.size(), 2U);
    EXPECT_EQ(records[1]->members.size(), 4U);
    for (const Member& member : records[1]->members) EXPECT_EQ(member.incarnation, Incarnation(1));
}

TEST_F(Membership, ACatalogChangeThatADeadMasterStoredAloneIsDropped) {
    ASSERT_OK(begin(3));
    const auto held = hold([](const Frame& frame) { return control_in(frame).catalog().has_append(); });
    admin::pb::CreateVdi create;
    create.set_name("alone");
    create.set_size(kMiB);
    cluster.admin.send(cluster.address(0), wire::Method::vdi_create, create.SerializeAsString());
    ASSERT_TRUE(until([&] { return *held > 0; }));
    node(0).crash(Crash::power_cut);
    release();
    ASSERT_TRUE(comes_to_members(1, "12"));
    ASSERT_OK(cluster.admin.create(cluster.address(1), "agreed", kMiB));
    ASSERT_OK(Client::open(node(1), "agreed").value().write({0}, 7));
    for (const std::size_t number : {1, 2}) node(number).crash(Crash::power_cut);

    for (Machine& machine : cluster.machines) {
        machine.start();
        pass(1s);
    }
    ASSERT_TRUE(ends_with_image(1));
    EXPECT_EQ(cluster.admin.list(cluster.address(0)).value(), (std::vector<std::string>{"agreed", kVdi}));
    EXPECT_EQ(Client::open(node(0), "agreed").value().read({0}).value_or(0), 7U);
}

TEST_F(Membership, AStaleMasterTakesTheNewestCatalogOfTheQuorum) {
    ASSERT_OK(begin(3));
    // Node 2 logs the epoch that drops it, and so never fetches the changes made in it.
    cluster.cut(1, 2);
    cluster.cut(2, 1);
    ASSERT_TRUE(until([&] { return epoch(1) == Epoch(2) && epoch(2) == Epoch(2); }));
    const std::size_t stale = members(0) == "01" ? 2 : 1;
    ASSERT_OK(cluster.admin.create(cluster.address(0), "late", kMiB));
    for (Machine& machine : cluster.machines) machine.crash(Crash::power_cut);
    cluster.heal();
    node(stale).start();
    pass(1s);
    node(0).start();
    node(3 - stale).start();
    EXPECT_TRUE(ends_with_image(1));
    EXPECT_OK(Client::open(node(stale), "late"));
}

TEST_F(Membership, ACatalogChangeIsDurableWhenItIsConfirmed) {
    ASSERT_OK(begin(3));
    for (Machine& machine : cluster.machines) machine.disk().drive.latency = {.least = 100ms, .most = 100ms};
    ASSERT_OK(cluster.admin.create(cluster.address(0), "kept", kMiB));
    for (Machine& machine : cluster.machines) machine.crash(Crash::power_cut);
    node(1).start();
    node(2).start();
    EXPECT_TRUE(ends_with_image(1));
    EXPECT_OK(Client::open(node(1), "kept"));
}

TEST_F(Membership, TheClusterWaitsIfItsLastSurvivorComesBackEmpty) {
    ASSERT_OK(begin(2, 2));
    node(0).crash();
    ASSERT_OK(write_image(1, 2));
    node(1).crash();
    Disk original(cluster.world);
    original.copy_from(node(1).disk());
    node(1).wipe();

    node(0).start();
    node(1).start();
    pass(90s);
    EXPECT_TRUE(status(0).contains("127.0.0.1:7001") && !status(0).starts_with("running")) << status(0);
    EXPECT_FALSE(Client::open(node(0), kVdi, 10s));

    node(1).crash();
    node(1).disk().copy_from(original);
    node(1).start();
    EXPECT_TRUE(ends_with_image(2));
}

TEST_F(Membership, TheSideThatAForcedRecoveryLeftBehindIsRefusedUntouched) {
    ASSERT_OK(begin(2, 2));
    node(0).crash();
    ASSERT_OK(write_image(1, 2));
    for (int restart = 0; restart < 3; ++restart) {
        node(1).crash();
        node(1).start();
        ASSERT_OK(cluster.await_calm());
    }
    node(1).crash();
    const std::string lost_table = table(1);
    const SimTable::Rows lost_index = node(1).disk().index.rows();

    node(0).start();
    pass(2s);
    ASSERT_OK(cluster.admin.recover(cluster.address(0), true));
    ASSERT_OK(write_image(0, 3));
    ASSERT_GT(epoch(1), epoch(0));
    node(1).start();
    EXPECT_TRUE(refusal_of(1).contains("forked")) << refusal_of(1);
    EXPECT_EQ(table(1), lost_table);
    EXPECT_EQ(node(1).disk().index.rows(), lost_index);
    EXPECT_TRUE(ends_with_image(3));
}

TEST_F(Membership, AnOldBackupOfAStoreIsRefused) {
    ASSERT_OK(begin(3));
    Disk backup(cluster.world);
    backup.copy_from(node(2).disk());
    node(2).crash();
    node(2).start();
    ASSERT_OK(cluster.await_calm());
    ASSERT_OK(write_image(0, 2));
    node(2).crash();
    node(2).disk().copy_from(backup);
    for (int attempt = 0; attempt < 3; ++attempt) {
        node(2).start();
        EXPECT_TRUE(refusal_of(2).contains("a copy or an old backup")) << refusal_of(2);
    }
    EXPECT_TRUE(ends_with_image(2));
}

TEST_F(Membership, ACopyOfARunningStoreIsRefused) {
    ASSERT_OK(begin(3));
    cluster.add_machine().disk().copy_from(node(2).disk());
    node(3).start();
    EXPECT_TRUE(refusal_of(3).contains("a copy or an old backup")) << refusal_of(3);
    EXPECT_TRUE(ends_with_image(1));
    EXPECT_EQ(table(0), "012");
}

TEST_F(Membership, AStoreMayMoveToAnotherAddress) {
    ASSERT_OK(begin(3));
    node(2).crash(Crash::power_cut);
    node(2).config.address.port = kDefaultPort + 5;
    node(2).start();
    EXPECT_TRUE(ends_with_image(1));
    EXPECT_EQ(members(0), "015");
}

TEST_F(Membership, TwoOfFiveGoOnInAMemoryClusterAfterTheOthersRestart) {
    ASSERT_OK(begin(5, 5, 1));
    for (const std::size_t number : {0, 1, 2}) node(number).crash(Crash::power_cut);
    for (const std::size_t number : {0, 1, 2}) node(number).start();
    ASSERT_OK(cluster.await_calm());
    for (std::size_t number = 0; number < 5; ++number) EXPECT_TRUE(reads_image(number, 1));
    ASSERT_OK(write_image(0, 2));
    EXPECT_TRUE(reads_image(4, 2));
}

}  // namespace
}  // namespace sheepfold::sim
