#include "sim/scenarios/site.h"

namespace sheepfold::sim {
namespace {

class LateWrite : public Site {
protected:
    static Task<Result<>> take_mark(volume::Volume& volume, volume::Volume::Mark& mark) {
        mark = volume.mark();
        co_return {};
    }

    /// Until `release`, node 1 is a member without a lease.
    void hold_up_a_view_change() {
        const auto held = hold([](const Frame& f) { return control_in(f).has_resume(); });
        node(2).crash();
        ASSERT_TRUE(until([&] { return *held > 0; }));
    }
};

TEST_F(LateWrite, ThatWaitedInAReadOnlyClusterIsDroppedOnceAnotherNodeHasTheVdi) {
    ASSERT_OK(begin_with(3, 0, 3, 3));
    Client old = client(0);
    node(2).crash();
    ASSERT_TRUE(comes_to_members(0, "01"));
    std::vector<Pending<>> parked(20);
    for (Pending<>& write : parked) write = old.begin_write(kSpot, 2);
    pass(1s);
    Client moved = client(1);
    ASSERT_EQ(moved.read(kSpot), 0U);
    const Pending<> newer = moved.begin_write(kSpot, 3);
    node(2).start();
    ASSERT_OK(moved.await(newer));
    for (const Pending<>& write : parked) EXPECT_FALSE(old.await(write));
    EXPECT_EQ(read(kVdi, kSpot), 3U);
}

TEST_F(LateWrite, ThatWaitedInLineIsDroppedAlthoughTheOneBeforeItLands) {
    ASSERT_OK(begin_with(3, 0, 3, 3));
    Client old = client(0);
    node(2).crash();
    ASSERT_TRUE(comes_to_members(0, "01"));
    const Pending<> first = old.begin_write(kSpot, 2);
    const Pending<> behind = old.begin_write(kSpot, 3);
    pass(1s);
    const auto held = hold([](const Frame& f) { return f.header.method == wire::Method::write; });
    node(2).start();
    ASSERT_TRUE(until([&] { return *held > 0; }));
    Client moved = client(1);
    const Pending<> newer = moved.begin_write(kSpot, 4);
    // The hand-over stops waiting for parked writes, and lets no further one begin.
    pass(1700ms);
    release();
    ASSERT_OK(moved.await(newer));
    EXPECT_OK(old.await(first));
    (void)old.await(behind);
    EXPECT_EQ(read(kVdi, kSpot), 4U);
}

TEST_F(LateWrite, ThatWasOnItsWayWhenItsGatewayWasDroppedIsRefusedByTheHolders) {
    ASSERT_OK(begin_with(3, 1, 3, 2));
    Client old = client(3);
    ASSERT_OK(old.write(kSpot, 1));
    const auto held = hold([](const Frame& f) { return f.header.method == wire::Method::write; });
    const Pending<> late = old.begin_write(kSpot, 2);
    ASSERT_TRUE(until([&] { return *held > 0; }));
    node(3).host.pause();
    ASSERT_TRUE(comes_to_members(0, "012"));
    ASSERT_EQ(read(kVdi, kSpot), 1U);
    release();
    pass(1s);
    EXPECT_EQ(read(kVdi, kSpot), 1U);
}

TEST_F(LateWrite, FromAClientOfANodeThatWasOutIsRefusedIfAnotherNodeHasHadTheVdi) {
    ASSERT_OK(begin(3));
    Client old = client(2);
    ASSERT_OK(old.write(kSpot, 1));
    cluster.isolate(2);
    ASSERT_TRUE(comes_to_members(0, "01"));
    ASSERT_OK(client(0).write(kSpot, 3));
    cluster.heal();
    ASSERT_OK(cluster.await_calm());
    EXPECT_FALSE(old.write(kSpot, 2));
    EXPECT_EQ(read(kVdi, kSpot), 3U);
}

TEST_F(LateWrite, IsDroppedByARollback) {
    ASSERT_OK(begin_with(3, 0, 3, 3));
    ASSERT_OK(snapshot(kVdi, "s"));
    Client old = client(0);
    node(2).crash();
    ASSERT_TRUE(comes_to_members(0, "01"));
    const Pending<> parked = old.begin_write(kSpot, 2);
    pass(1s);
    admin::pb::VdiChange rollback;
    rollback.set_name(kVdi);
    rollback.set_tag("s");
    ASSERT_OK(order(wire::Method::vdi_rollback, rollback));
    node(2).start();
    EXPECT_FALSE(old.await(parked));
    EXPECT_EQ(read(kVdi, kSpot), 0U);
}

TEST_F(LateWrite, ThatWaitedForALeaseIsDroppedIfTheOwnerHasHadAWriteSince) {
    ASSERT_OK(begin(3));
    Client old = client(1);
    Client moved = client(0);
    ASSERT_NO_FATAL_FAILURE(hold_up_a_view_change());
    const Pending<> parked = old.begin_write(kSpot, 2);
    pass(800ms);
    const Pending<> newer = moved.begin_write(kSpot, 3);
    release();
    ASSERT_OK(moved.await(newer));
    EXPECT_FALSE(old.await(parked));
    EXPECT_EQ(read(kVdi, kSpot), 3U);
}

TEST_F(LateWrite, ThatWaitedForALeaseIsDroppedIfAnotherNodeWritesBeforeTheHandOver) {
    ASSERT_OK(begin(3));
    Client old = client(1);
    Client moved = client(0);
    pass(1s);
    ASSERT_NO_FATAL_FAILURE(hold_up_a_view_change());
    const Pending<> parked = old.begin_write(kSpot, 2);
    pass(800ms);
    const auto held = hold([](const Frame& f) { return f.header.method == wire::Method::hand_over; });
    ASSERT_TRUE(until([&] { return *held > 0; }));
    ASSERT_OK(moved.write(kSpot, 3));
    release();
    EXPECT_FALSE(old.await(parked));
    EXPECT_EQ(read(kVdi, kSpot), 3U);
}

TEST_F(LateWrite, ThatLackedALeaseOnlyBrieflyIsDroppedIfItsHandOverThenHangs) {
    ASSERT_OK(begin(3));
    Client old = client(1);
    Client moved = client(0);
    ASSERT_NO_FATAL_FAILURE(hold_up_a_view_change());
    const Pending<> late = old.begin_write(kSpot, 2);
    pass(10ms);
    release();
    hold([](const Frame& f) { return f.header.method == wire::Method::hand_over; });
    pass(1s);
    ASSERT_OK(moved.write(kSpot, 3));
    release();
    EXPECT_FALSE(old.await(late));
    EXPECT_EQ(read(kVdi, kSpot), 3U);
}

TEST_F(LateWrite, ThatLayUnreadIsDroppedOnlyIfAnotherNodeHasWrittenMeanwhile) {
    ASSERT_OK(begin(3));
    // Node 0 has the VDI at first, and then node 2.
    for (const Stamp newer : {3, 4}) {
        Client old = client(0);
        volume::Volume::Mark mark;
        node(0).host.finish(take_mark(old.volume(), mark));
        pass(2s);
        ASSERT_OK(client(2).write(kSpot, newer));
        old.volume().set_unread_since(mark);
        EXPECT_FALSE(old.write(kSpot, 2));
        desk = 2;
        EXPECT_EQ(read(kVdi, kSpot), newer);
    }
    pass(2s);
    Client alone = client(0);
    volume::Volume::Mark mark;
    node(0).host.finish(take_mark(alone.volume(), mark));
    pass(2s);
    alone.volume().set_unread_since(mark);
    EXPECT_OK(alone.write(kSpot, 5));
}

TEST_F(LateWrite, IsNotSuspectedOfOneThatMeetsAResizeInAHandOver) {
    ASSERT_OK(begin(3));
    Client guest = client(1);
    ASSERT_EQ(guest.read(kSpot), 0U);
    const auto held = hold([](const Frame& f) { return f.header.method == wire::Method::prepare; });
    const Pending<> write = guest.begin_write(kSpot, 2);
    ASSERT_TRUE(until([&] { return *held > 0; }));
    Client other = client(2);
    const Pending<Stamp> elsewhere = other.begin_read(kSpot);
    pass(100ms);
    admin::pb::VdiChange resize;
    resize.set_name(kVdi);
    resize.set_size(kGiB);
    ASSERT_OK(order(wire::Method::vdi_resize, resize));
    release();
    EXPECT_OK(guest.await(write));
    EXPECT_OK(other.await(elsewhere));
    EXPECT_EQ(read(kVdi, kSpot), 2U);
}

TEST_F(LateWrite, IsNotSuspectedOfAGuestThatWaitsAlone) {
    ASSERT_OK(begin(3));
    Client guest = client(1);
    // The clocks may run apart, so a write just before the wait would count as one within it.
    pass(1s);
    ASSERT_NO_FATAL_FAILURE(hold_up_a_view_change());
    const Pending<> write = guest.begin_write(kSpot, 2);
    pass(800ms);
    release();
    EXPECT_OK(guest.await(write));
}

TEST_F(LateWrite, InFlightWhenTheClusterBecameReadOnlyHoldsUpNeitherReadsNorSnapshots) {
    ASSERT_OK(begin_with(3, 0, 3, 3));
    ASSERT_OK(client(0).write(kSpot, 1));
    node(2).host.pause();
    const Pending<> write = client(0).begin_write(kSpot, 2);
    pass(20ms);
    node(2).crash();
    ASSERT_TRUE(comes_to_members(0, "01"));
    ASSERT_OK(snapshot(kVdi, "s"));
    EXPECT_FALSE(write->has_value());
    EXPECT_TRUE(reads_image(1, 1));
}

}  // namespace
}  // namespace sheepfold::sim
