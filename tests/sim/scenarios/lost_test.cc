#include "sim/checks/audit.h"
#include "sim/scenarios/site.h"

namespace sheepfold::sim {
namespace {

using Ranges = std::vector<std::string>;

class Loss : public Site {
protected:
    /// With one copy on three nodes, loses the node that has the most objects.
    void lose_the_fullest_node() {
        ASSERT_OK(cluster.await_calm());
        const auto objects_on = [this](std::size_t number) { return inventory(number).copies.size(); };
        const std::size_t victim = std::ranges::max({0U, 1U, 2U}, {}, objects_on);
        for (const auto& [id, copy] : inventory(victim).copies) gone.insert(id.index);
        desk = (victim + 1) % 3;
        node(victim).crash();
        ASSERT_OK(give_up(victim));
        ASSERT_OK(cluster.await_calm());
    }

    /// Every block of the only copies has rotted and been read. Then a large, slow node joins.
    void move_rotten_objects() {
        ASSERT_OK(begin(1, 1));
        ASSERT_OK(cluster.await_calm());
        rot_all(0);
        for (std::uint64_t index = 0; index < kObjects; ++index) ASSERT_EQ(read(kVdi, block(index)), kEio);
        named = lost_ranges();
        ASSERT_EQ(named.size(), kObjects);

        cluster.add_machine().config.capacity *= 1000;
        node(1).disk().drive.latency = {.least = 5ms, .most = 10ms};
        node(1).start();
        ASSERT_TRUE(comes_to_members(0, "01"));
    }

    /// Of two nodes with two copies, node 1 misses image 2. Then it is back, and node 0 is gone.
    void leave_only_an_older_copy() {
        desk = 2;
        node(1).crash();
        ASSERT_OK(write_image(2, 2));
        node(0).crash();
        ASSERT_TRUE(until([&] { return members(2) == "23"; }));
        node(1).start();
        ASSERT_TRUE(until([&] { return members(2) == "123"; }));
        pass(1s);
        ASSERT_EQ(status(2), "waiting for 127.0.0.1:7000");
    }

    void expect_only_gone_objects_lost(const std::string& vdi) {
        for (std::uint32_t index = 0; index < kObjects; ++index) {
            EXPECT_EQ(read(vdi, block(index)), gone.contains(index) ? kEio : 1) << vdi << ' ' << index;
            EXPECT_EQ(read(vdi, block(index, 9)), gone.contains(index) ? kEio : 0) << vdi << ' ' << index;
        }
    }

    std::set<std::uint32_t> gone;
    Ranges named;
};

TEST_F(Loss, OfEveryHolderGivesEioUntilABlockIsOverwrittenOrTrimmed) {
    ASSERT_OK(begin(3, 1));
    ASSERT_NO_FATAL_FAILURE(lose_the_fullest_node());
    expect_only_gone_objects_lost(kVdi);

    const std::uint32_t first = *gone.begin();
    const std::uint32_t last = *gone.rbegin();
    ASSERT_OK(open(kVdi).write(block(first, 1), 5));
    ASSERT_OK(open(kVdi).write(block(last, 2), 0));
    cluster.add_machine().config.capacity *= 100;
    node(3).start();
    ASSERT_OK(cluster.await_calm());
    for (Machine& machine : cluster.machines) {
        if (!machine.running()) continue;
        machine.crash(Crash::power_cut);
        machine.start();
    }
    EXPECT_EQ(read(kVdi, block(first, 1)), 5U);
    EXPECT_EQ(read(kVdi, block(last, 2)), 0U);
    expect_only_gone_objects_lost(kVdi);
    EXPECT_OK(audit(cluster));

    for (const std::uint32_t index : gone) ASSERT_OK(open(kVdi).write(object(index), 0));
    EXPECT_EQ(lost_ranges(), Ranges());
}

TEST_F(Loss, IsCarriedAlongByMergesFlatteningAndNewCopies) {
    ASSERT_OK(begin(3, 1));
    ASSERT_NO_FATAL_FAILURE(lose_the_fullest_node());
    ASSERT_OK(snapshot(kVdi, "s"));
    ASSERT_OK(clone("disk@s", "clone"));
    ASSERT_OK(open("clone").write(block(*gone.begin(), 1), 5));
    ASSERT_OK(flatten("clone"));
    ASSERT_OK(cluster.await_calm());
    ASSERT_OK(remove("disk@s"));
    ASSERT_OK(alter_copy(kVdi, 2));
    ASSERT_OK(cluster.await_calm());

    expect_only_gone_objects_lost(kVdi);
    expect_only_gone_objects_lost("clone");
    EXPECT_EQ(read("clone", block(*gone.begin(), 1)), 5U);
    EXPECT_TRUE(inventory(desk).catalog.gaps.empty());
    EXPECT_LE(inventory(desk).used_bytes, 2 * kObjects * kBlockBytes);
}

TEST_F(Loss, SparesTheLayersThatCouldNotChangeInTheGap) {
    ASSERT_OK(begin_with(2, 2, 2, 1));
    ASSERT_OK(snapshot(kVdi, "s"));
    ASSERT_NO_FATAL_FAILURE(leave_only_an_older_copy());
    ASSERT_OK(cluster.admin.create(cluster.address(2), "later", kObjectBytes));
    ASSERT_OK(give_up(0));

    EXPECT_EQ(read(kVdi, block(3)), kEio);
    EXPECT_EQ(read("disk@s", block(3)), 1U);
    EXPECT_EQ(read("later", block(0)), 0U);
    ASSERT_OK(cluster.await_calm());
    ASSERT_OK(open(kVdi).write(block(0, 4), 5));
    EXPECT_EQ(lost_ranges(), (Ranges{"disk 0+4", "disk 5+8187"}));
}

TEST_F(Loss, HitsASnapshotThatWasTakenInTheGap) {
    ASSERT_OK(begin_with(2, 2, 2, 1));
    node(1).crash();
    ASSERT_OK(write_image(0, 3));
    ASSERT_OK(snapshot(kVdi, "s"));
    ASSERT_NO_FATAL_FAILURE(leave_only_an_older_copy());
    ASSERT_OK(give_up(0));
    EXPECT_EQ(read("disk@s", block(3)), kEio);
}

TEST_F(Loss, OfABadBlockInAMergeIsOfThatBlockAlone) {
    ASSERT_OK(begin(1, 1));
    ASSERT_OK(snapshot(kVdi, "s"));
    ASSERT_OK(open(kVdi).write(block(0), 2));
    ASSERT_OK(cluster.await_calm());
    rot_all(0);
    ASSERT_OK(open(kVdi).write(block(0, 1), 3));
    EXPECT_EQ(read(kVdi, block(0)), kEio);
    ASSERT_OK(remove("disk@s"));
    ASSERT_OK(cluster.await_calm());
    EXPECT_EQ(lost_ranges(), Ranges{"disk 0+1"});
    EXPECT_EQ(read(kVdi, block(0)), kEio);
    EXPECT_EQ(read(kVdi, block(0, 1)), 3U);
}

TEST_F(Loss, OfABlockThatAMergeNeverReadShowsWhenItIsRead) {
    ASSERT_OK(begin(1, 1));
    ASSERT_OK(snapshot(kVdi, "s"));
    ASSERT_OK(open(kVdi).write(block(0), 2));
    ASSERT_OK(cluster.await_calm());
    rot_all(0);
    ASSERT_OK(remove("disk@s"));
    ASSERT_OK(cluster.await_calm());
    EXPECT_EQ(read(kVdi, block(0)), kEio);
    EXPECT_EQ(lost_ranges(), Ranges{"disk 0+1"});
}

TEST_F(Loss, IsNotCausedByRollingBackOntoARottenBlock) {
    ASSERT_OK(begin_with(2, 2, 2, 1));
    ASSERT_OK(cluster.await_calm());
    rot_all(1);
    hold([this](const Frame& f) { return f.header.method == wire::Method::write && is(f.to, 1); });
    client(0).begin_write(block(0), 2);
    pass(20ms);
    node(0).crash();
    node(1).crash();
    release();
    node(1).start();
    pass(40s);
    ASSERT_EQ(members(2), "123");
    node(0).start();
    ASSERT_OK(cluster.await_calm());
    desk = 1;
    EXPECT_EQ(read(kVdi, block(0)), 2U);
}

TEST_F(Loss, OfOneBlockDoesNotWaitForARetiredNode) {
    ASSERT_OK(begin(2, 1));
    ASSERT_OK(drain(1));
    ASSERT_OK(cluster.await_calm());
    node(1).terminate();
    ASSERT_TRUE(comes_to_members(0, "0"));
    rot_all(0);
    ASSERT_OK(open(kVdi).write(block(0, 1), 2));
    cluster.add_machine().config.capacity *= 1000;
    node(2).start();
    ASSERT_OK(cluster.await_calm());
    EXPECT_EQ(read(kVdi, block(0, 1)), 2U);
    EXPECT_EQ(read(kVdi, block(0)), kEio);
    EXPECT_EQ(lost_ranges().size(), kObjects);
}

TEST_F(Loss, IsNamedBeforeANewHolderHasTheObject) {
    ASSERT_NO_FATAL_FAILURE(move_rotten_objects());
    for (int look = 0; look < 20; ++look, pass(10ms)) EXPECT_EQ(lost_ranges(), named);
}

TEST_F(Loss, IsFoundByACheckBeforeANewHolderHasTheObject) {
    ASSERT_NO_FATAL_FAILURE(move_rotten_objects());
    std::set<std::uint64_t> indexes;
    std::uint64_t read_copies = 0;
    admin::pb::Check request;
    const auto has_ended = [&] {
        const auto step = wire::parse_reply<admin::pb::Checked>(
            cluster.admin.call(cluster.address(0), wire::Method::cluster_check, request.SerializeAsString()));
        if (!step) return false;
        read_copies += step->objects();
        for (const admin::pb::Damage& range : step->damage()) indexes.insert(range.offset() / kObjectBytes);
        *request.mutable_cursors() = step->cursors();
        return request.cursors().empty();
    };
    for (int steps = 0; !has_ended(); ++steps, pass(1ms)) ASSERT_LT(steps, 1000);
    EXPECT_LT(read_copies, kObjects);
    EXPECT_EQ(indexes.size(), kObjects);
}

using Forgetting = Site;

TEST_F(Forgetting, NobodyIsAwaitedForADeletedVdiWithOneCopy) {
    ASSERT_OK(begin(3));
    ASSERT_OK(cluster.admin.create(cluster.address(0), "scratch", kObjectBytes, 1));
    ASSERT_OK(cluster.await_calm());
    node(1).crash();
    ASSERT_TRUE(until([&] { return members(0) == "02"; }));
    node(2).terminate();
    ASSERT_TRUE(until([&] { return members(0) == "0"; }));
    pass(1s);
    ASSERT_TRUE(status(0).starts_with("waiting for")) << status(0);
    ASSERT_OK(remove("scratch"));
    EXPECT_TRUE(comes_to_members(0, "0"));
    EXPECT_TRUE(reads_image(0, 1));
}

TEST_F(Forgetting, TheOldNodeOfAReplacedDiskIsNotAwaitedWithTheNewOne) {
    ASSERT_OK(begin_with(3, 0, 3, 3));
    node(1).crash();
    node(1).wipe();
    node(1).start();
    ASSERT_OK(cluster.await_calm());
    node(1).crash();
    ASSERT_TRUE(comes_to_members(0, "02"));
    EXPECT_EQ(cluster.admin.info(cluster.address(0)).value().waiting_for_size(), 1);
}

}  // namespace
}  // namespace sheepfold::sim
