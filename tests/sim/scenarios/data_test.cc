#include "sim/checks/audit.h"
#include "sim/checks/inventory.h"
#include "sim/scenarios/story.h"

namespace sheepfold::sim {
namespace {

using wire::Method;

class Data : public testing::Test, public Story {
protected:
    /// Returns once write 2 to kSpot has reached node `holder` and no other.
    void write_to_one_holder(std::size_t gateway, std::size_t holder) {
        Client writer = client(gateway);
        ASSERT_OK(writer.write(kSpot, 1));
        const auto held =
            hold([=, this](const Frame& f) { return f.header.method == Method::write && !is(f.to, holder); });
        const Pending<> write = writer.begin_write(kSpot, 2);
        pass(20ms);
        ASSERT_TRUE(*held >= 2 && !*write);
    }

    /// Node 0 is cut off with write 1 under way. Its client moves to node 1, and goes on to write 2.
    void move_on_behind_a_cut(Client& stranded) {
        cluster.isolate(0);
        const Pending<> stuck = stranded.begin_write(kSpot, 1);
        Client moved = client(1);
        ASSERT_OK(moved.write(kSpot, 1));
        ASSERT_OK(moved.write(kSpot, 2));
        cluster.heal();
        ASSERT_OK(cluster.await_calm());
        EXPECT_FALSE(stranded.await(stuck));
    }

    Stamp read(std::size_t gateway, Blocks blocks = kSpot) {
        return client(gateway).read(blocks).value_or(kUnreadable);
    }
    std::uint64_t used_bytes(std::size_t number) { return take_inventory(node(number)).value().used_bytes; }
};

TEST_F(Data, TheLastWriteOfAStaggeredCrashIsReadThroughEveryNode) {
    ASSERT_OK(begin(2, 2));
    cluster.add_machine().start();
    ASSERT_OK(cluster.await_calm());
    for (const std::size_t number : {0, 2}) {
        node(number).crash(Crash::power_cut);
        // An orderly wait for copies, without which two copies could not outlive two of three nodes.
        ASSERT_OK(cluster.admin.set(cluster.address(1), kLeaveGrace, 0));
        pass(1s);
        ASSERT_OK(cluster.await_calm());
        ASSERT_OK(write_image(1, number + 2));
    }
    node(1).crash(Crash::power_cut);
    for (const std::size_t number : {0, 2, 1}) {
        node(number).start();
        pass(1s);
    }
    EXPECT_TRUE(ends_with_image(4));
}

TEST_F(Data, AnOlderCopyIsNotServedWhenTheNodeWithTheNewestIsDeclaredLost) {
    for (int count = 0; count < 4; ++count) cluster.add_machine().config.gateway = count >= 2;
    ASSERT_OK(begin(4, 2));
    const std::string uuid = cluster.admin.info(cluster.address(2)).value().nodes(0).uuid();
    ASSERT_OK(cluster.admin.set(cluster.address(2), kRecoveryEnabled, 0));
    node(1).crash();
    ASSERT_OK(write_image(2, 2));
    node(1).start();
    ASSERT_TRUE(until([&] { return members(2) == "0123"; }));
    pass(5s);
    EXPECT_TRUE(status(2).contains("copies are missing on 127.0.0.1:7001")) << status(2);
    node(0).crash();
    ASSERT_OK(cluster.admin.set(cluster.address(2), kRecoveryEnabled, 1));
    pass(2s);
    EXPECT_EQ(status(2), "waiting for 127.0.0.1:7000");

    ASSERT_OK(cluster.admin.declare_lost(cluster.address(2), uuid));
    ASSERT_OK(cluster.await_calm());
    EXPECT_EQ(client(2).read({0}).error().code, Code::corrupt);
    EXPECT_EQ(used_bytes(1), kObjects * kBlockBytes);
    ASSERT_OK(write_image(2, 3));
    EXPECT_TRUE(ends_with_image(3));
}

TEST_F(Data, APassingReadErrorDoesNotSpoilACopyWhoseOriginalIsThenDeleted) {
    ASSERT_OK(begin(1, 1));
    ASSERT_OK(cluster.await_calm());
    node(0).disk().data.fail_next_reads(2);
    cluster.add_machine().config.capacity = 1000 * node(0).config.capacity;
    node(1).start();
    ASSERT_OK(cluster.await_calm());
    EXPECT_GT(used_bytes(1), 0U);
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Data, ASheepIsDroppedIfOnlyItsDataFileHangs) {
    ASSERT_OK(begin(3));
    ASSERT_OK(cluster.await_calm());
    node(2).disk().data.slow_writes_by(1h);
    ASSERT_OK(client(0).write({.first = 1, .count = 64}, 2));
    EXPECT_EQ(members(0), "01");
    EXPECT_EQ(read(1), 2U);
}

TEST_F(Data, AGatewayWritesOverLinksThatAreSlow) {
    for (int count = 0; count < 4; ++count) cluster.add_machine().config.gateway = count == 3;
    ASSERT_OK(begin(4));
    Client writer = client(3);
    ASSERT_OK(writer.write(kSpot, 1));
    cluster.fabric.set_latency({.least = 150ms, .most = 160ms});
    pass(2s);
    ASSERT_OK(writer.write(kSpot, 2));
    EXPECT_EQ(read(0), 2U);
}

TEST_F(Data, AllReadsAgreeAfterAGatewayDiesWithAWriteOnOneHolder) {
    for (int count = 0; count < 4; ++count) cluster.add_machine().config.gateway = count == 3;
    ASSERT_OK(begin(4));
    write_to_one_holder(3, 1);
    node(3).crash(Crash::power_cut);
    release();
    const Stamp seen = read(0);
    EXPECT_TRUE(seen == 1 || seen == 2);
    for (const std::size_t gateway : {1, 2, 0}) EXPECT_EQ(read(gateway), seen);
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Data, PeeringSeesAWriteThatIsStillOnItsWayToOneHoldersDisk) {
    for (int count = 0; count < 4; ++count) cluster.add_machine().config.gateway = count == 3;
    ASSERT_OK(begin(4));
    node(1).disk().journal.slow_writes_by(500ms);
    write_to_one_holder(3, 1);
    node(3).crash();
    cluster.fabric.set_tap([](const Frame& frame) {
        return frame.header.method == Method::write ? Verdict::reset : Verdict::deliver;
    });
    const Stamp seen = read(0);
    for (const std::size_t gateway : {1, 2}) EXPECT_EQ(read(gateway), seen);
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Data, PeeringDoesNotCommitToAVersionThatOneHolderAloneHas) {
    for (int count = 0; count < 4; ++count) cluster.add_machine().config.gateway = count == 3;
    ASSERT_OK(begin(4));
    write_to_one_holder(3, 1);
    node(3).crash(Crash::power_cut);
    const auto held = hold([](const Frame& frame) { return frame.header.method == Method::manifest; });
    ASSERT_TRUE(until([&] { return *held > 0; }));
    pass(500ms);
    node(1).crash();
    release();
    EXPECT_EQ(read(0), 1U);
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Data, AReadWaitsForTheOnlyHolderAndTheStatusNamesIt) {
    ASSERT_OK(begin(3, 1));
    node(2).crash();
    Client reader = client(0);
    std::vector<Pending<Stamp>> reads;
    reads.reserve(kObjects);
    for (std::uint64_t object = 0; object < kObjects; ++object)
        reads.push_back(reader.begin_read({object * kBlocksPerObject}));
    pass(5s);
    const bool held_any = used_bytes(2) > 0;
    EXPECT_EQ(status(0).contains("waiting for 127.0.0.1:7002"), held_any) << status(0);
    node(2).start();
    for (const Pending<Stamp>& call : reads) EXPECT_EQ(reader.await(call).value_or(kUnreadable), 1U);
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Data, TheOldValueStaysWhenTheOnlyHolderOfANewOneReturns) {
    ASSERT_OK(begin(3));
    write_to_one_holder(0, 0);
    node(0).crash(Crash::power_cut);
    release();
    ASSERT_EQ(read(1), 1U);
    node(0).start();
    EXPECT_TRUE(ends_with_image(1));
    for (const std::size_t gateway : {0, 1, 2}) EXPECT_EQ(read(gateway), 1U);
}

TEST_F(Data, AnObjectThatOneHolderAloneHadIsDroppedOnItsReturn) {
    ASSERT_OK(begin(3));
    ASSERT_OK(cluster.admin.create(cluster.address(0), "new", kObjectBytes));
    ASSERT_OK(cluster.await_calm());
    const std::size_t copies = take_inventory(node(0)).value().copies.size();
    Client writer = Client::open(node(0), "new").value();
    hold([this](const Frame& f) { return f.header.method == Method::write && !is(f.to, 0); });
    const Pending<> write = writer.begin_write(kSpot, 2);
    pass(100ms);
    node(0).crash(Crash::power_cut);
    ASSERT_EQ(take_inventory(node(0)).value().copies.size(), copies + 1);
    release();
    ASSERT_EQ(Client::open(node(1), "new").value().read(kSpot), 0U);

    node(0).start();
    EXPECT_TRUE(ends_with_image(1));
    EXPECT_EQ(take_inventory(node(0)).value().copies.size(), copies);
    EXPECT_EQ(Client::open(node(0), "new").value().read(kSpot), 0U);
}

TEST_F(Data, AReadDoesNotShowAWriteThatMayYetBeLost) {
    ASSERT_OK(begin(3));
    write_to_one_holder(0, 0);
    const Pending<Stamp> early = client(0).begin_read(kSpot);
    pass(200ms);
    node(0).crash(Crash::power_cut);
    release();
    ASSERT_EQ(read(1), 1U);
    EXPECT_NE(early->value_or(1).value_or(1), 2U);
}

TEST_F(Data, AWriteThatACutOffOwnerHeldDoesNotComeBack) {
    ASSERT_OK(begin(3));
    Client stranded = client(0);
    move_on_behind_a_cut(stranded);
    for (const std::size_t gateway : {0, 1, 2}) EXPECT_EQ(read(gateway), 2U);
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Data, AWriteThatACutOffGatewayOnlyParkedDoesNotComeBack) {
    ASSERT_OK(begin(3));
    ASSERT_OK(cluster.admin.remove(cluster.address(1), kVdi));
    ASSERT_OK(cluster.admin.create(cluster.address(1), kVdi, kObjects * kObjectBytes));
    ASSERT_OK(write_image(2, 1));
    Client stranded = client(0);
    move_on_behind_a_cut(stranded);
    for (const std::size_t gateway : {0, 1, 2}) EXPECT_EQ(read(gateway), 2U);
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Data, AWriteThatWasParkedBeforeAForcedRecoveryIsDropped) {
    ASSERT_OK(begin(3));
    Client stranded = client(0);
    cluster.isolate(0);
    ASSERT_TRUE(comes_to_members(1, "12"));
    const Pending<> parked = stranded.begin_write(Blocks{.first = 1}, 2);
    node(1).crash();
    node(2).crash();
    cluster.heal();
    pass(10s);
    ASSERT_OK(cluster.admin.recover(cluster.address(0), true));
    ASSERT_TRUE(until([&] { return parked->has_value(); }));
    ASSERT_FALSE(parked->value());
    EXPECT_EQ(parked->value().error().code, Code::closed);
}

TEST_F(Data, NothingTrimmedOrDeletedComesBackWithANodeThatWasAway) {
    ASSERT_OK(begin(3));
    constexpr Blocks kRange{.first = 1, .count = 300};
    ASSERT_OK(client(0).write(kRange, 5));
    ASSERT_OK(cluster.admin.create(cluster.address(0), "doomed", kObjectBytes));
    ASSERT_OK(Client::open(node(0), "doomed").value().write(kRange, 6));
    node(2).crash();
    ASSERT_OK(client(0).write(kRange, 0));
    ASSERT_OK(cluster.admin.remove(cluster.address(0), "doomed"));

    node(2).start();
    EXPECT_EQ(read(2, kRange), 0U);
    EXPECT_TRUE(ends_with_image(1));
    EXPECT_EQ(cluster.admin.list(cluster.address(2)).value(), std::vector<std::string>{kVdi});
    EXPECT_EQ(used_bytes(2), kObjects * kBlockBytes);
}

TEST_F(Data, APowerCutBeforeALargeWritesDataLandsLeavesTheOldDataWhole) {
    ASSERT_OK(begin(3));
    constexpr Blocks kRange{.first = 1, .count = 200};
    Client writer = client(0);
    ASSERT_OK(writer.write(kRange, 5));
    for (Machine& machine : cluster.machines) machine.disk().data.slow_writes_by(100ms);
    writer.begin_write(kRange, 6);
    pass(50ms);
    for (Machine& machine : cluster.machines) machine.crash(Crash::power_cut);
    for (Machine& machine : cluster.machines) machine.start();
    for (const std::size_t gateway : {0, 1, 2}) EXPECT_EQ(read(gateway, kRange), 5U);
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Data, OneFullHolderRefusesWritesBeforeAnyCopyChanges) {
    ASSERT_OK(begin(3));
    node(2).disk().drive.free_bytes = 0;
    Client writer = client(0);
    Blocks next{.first = 1, .count = 255};
    Result<> written;
    while ((written = writer.write(next, 5))) next.first += 256;
    ASSERT_EQ(written.error().code, Code::full) << written.error().message;
    EXPECT_EQ(read(0, next), 0U);
    EXPECT_TRUE(ends_with_image(1));

    node(2).crash(Crash::power_cut);
    node(2).start();
    EXPECT_TRUE(ends_with_image(1));
    for (std::uint64_t first = 1; first < next.first; first += 256)
        ASSERT_OK(client(0).write({first, 255}, 0));
    EXPECT_OK(client(0).write(next, 6));
    EXPECT_OK(cluster.admin.remove(cluster.address(0), kVdi));
    EXPECT_OK(audit(cluster));
    EXPECT_EQ(used_bytes(2), 0U);
}

TEST_F(Data, ANodeThatMissed64ScatteredWritesFetchesAboutThatMuch) {
    ASSERT_OK(begin(3));
    Client writer = client(0);
    for (std::uint64_t object = 0; object < kObjects; ++object) {
        ASSERT_OK(writer.write({object * kBlocksPerObject + 1, kBlocksPerObject - 1}, 5));
    }
    node(2).crash();
    for (std::uint64_t i = 0; i < 64; ++i) ASSERT_OK(writer.write({i * 127 + 1}, 6));

    std::uint64_t bytes = 0;
    cluster.fabric.set_tap([&](const Frame& frame) {
        if (is(frame.to, 2) && frame.header.method != Method::control)
            bytes += frame.header.head_bytes + frame.header.data_bytes;
        return Verdict::deliver;
    });
    node(2).start();
    ASSERT_OK(cluster.await_calm());
    release();
    EXPECT_GE(bytes, 64 * kBlockBytes);
    EXPECT_LT(bytes, 64 * kBlockBytes * 3 / 2);
    EXPECT_EQ(read(2, {128}), 6U);
    EXPECT_TRUE(ends_with_image(1));
}

/// From the first block that a new node pulls to the last, while a client reads through the old one or none
/// does.
Duration time_of_a_rebuild(bool with_client) {
    Story story;
    EXPECT_OK(story.begin(1, 2));
    story.node(0).disk().drive.latency = {.least = 1ms, .most = 1ms};
    Client reader = story.client(0);
    std::vector<Duration> pulls;
    story.cluster.fabric.set_tap([&](const Frame& frame) {
        if (frame.header.method == Method::pull && frame.reply) pulls.push_back(story.cluster.world.now());
        return Verdict::deliver;
    });
    story.cluster.add_machine().start();
    for (int turn = 0; turn < 10'000 && pulls.size() < Story::kObjects; ++turn) {
        if (with_client) reader.begin_read({0});
        story.pass(1ms);
    }
    story.release();
    EXPECT_TRUE(story.ends_with_image(1));
    return pulls.at(Story::kObjects - 1) - pulls.front();
}

TEST(Rebuilding, YieldsToTheClientsOfTheNodeThatItCopiesFrom) {
    EXPECT_GT(time_of_a_rebuild(true), 3 * time_of_a_rebuild(false));
}

TEST_F(Data, AVdiMadeUnderTheNameOfOneJustDeletedIsEmptyAndKeepsItsWrites) {
    ASSERT_OK(begin(3));
    ASSERT_OK(client(0).write({1, 500}, 5));
    // The old objects are freed slowly.
    for (Machine& machine : cluster.machines) machine.disk().journal.slow_writes_by(100ms);
    ASSERT_OK(cluster.admin.remove(cluster.address(1), kVdi));
    ASSERT_OK(cluster.admin.create(cluster.address(2), kVdi, kObjects * kObjectBytes));
    EXPECT_EQ(read(0, {0, 501}), 0U);
    ASSERT_OK(write_image(0, 2));
    EXPECT_TRUE(ends_with_image(2));
    EXPECT_EQ(used_bytes(1), kObjects * kBlockBytes);
}

}  // namespace
}  // namespace sheepfold::sim
