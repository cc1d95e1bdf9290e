#include "sim/checks/audit.h"
#include "sim/scenarios/site.h"

namespace sheepfold::sim {
namespace {

using wire::Method;

class Space : public Site {
protected:
    /// Keeps merges and flattening from getting anywhere.
    void hold_work() {
        hold([](const Frame& f) { return f.header.method == Method::list_layers; });
    }

    std::uint64_t used_objects() {
        std::uint64_t bytes = 0;
        for (std::size_t number = 0; number < cluster.machines.size(); ++number)
            bytes += inventory(number).used_bytes;
        return bytes / kObjectBytes;
    }
    static Code code_of(const Result<>& outcome) { return outcome ? Code() : outcome.error().code; }
};

TEST_F(Space, WorkThatCannotFitIsRefusedWithNothingChanged) {
    ASSERT_OK(begin(2, 1));
    ASSERT_OK(fill("big", 13));
    ASSERT_OK(snapshot("big", "s"));
    ASSERT_OK(clone("big@s", "clone"));
    const Version before = inventory(0).catalog.position;
    EXPECT_EQ(code_of(drain(1)), Code::full);
    EXPECT_EQ(code_of(alter_copy("big", 2)), Code::full);
    EXPECT_EQ(code_of(flatten("clone")), Code::full);
    EXPECT_EQ(inventory(0).catalog.position, before);
}

/// Node 2 is small, and has missed more than it can take.
class FullHolder : public Space {
protected:
    void SetUp() override {
        for (const unsigned factor : {4, 4, 1}) cluster.add_machine().config.capacity *= factor;
        ASSERT_OK(begin(3));
        node(2).crash();
        ASSERT_OK(fill("big", kBig));
        node(2).start();
        ASSERT_OK(cluster.poll(
            [this] { return usage(2).out_of_space() ? Result<>() : fail(Code::retry, "it has room"); }, 60s));
    }

    static constexpr std::uint64_t kBig = 16;
};

TEST_F(FullHolder, StopsHealingWhileGuestsCanStillWriteToIt) {
    EXPECT_GE(usage(2).room(), guest_margin(kMinStoreBytes) * kBlockBytes);
    const Epoch before = epoch(0);
    ASSERT_OK(write_image(0, 2));
    EXPECT_EQ(epoch(0), before);
}

TEST_F(FullHolder, IsTakenOutOfItsShardsSoThatWritesGoOnAndComesBackWithRoom) {
    const Epoch before = epoch(0);
    for (std::uint64_t index = 0; index < kBig; ++index) ASSERT_OK(open("big").write(block(index), 8));
    EXPECT_EQ(epoch(0), before.next());
    EXPECT_FALSE(inventory(0).latest->member(inventory(2).node)->excused.empty());
    desk = 2;
    for (std::uint64_t index = 0; index < kBig; ++index) EXPECT_EQ(read("big", block(index)), 8U);

    ASSERT_OK(write_image(0, 2));
    ASSERT_OK(remove("big"));
    ASSERT_TRUE(until([&] { return epoch(0) > before.next(); }));
    EXPECT_TRUE(ends_with_image(2));
    EXPECT_EQ(inventory(2).copies.size(), kObjects);
}

TEST_F(Space, AHolderReadsFromTheOldCopyWhatItHasNoRoomToFetch) {
    cluster.add_machine().config.capacity *= 4;
    ASSERT_OK(begin(1, 1));

    cluster.add_machine().start();
    ASSERT_OK(cluster.await_calm());
    ASSERT_OK(set(kRecoveryEnabled, 0));
    // The data comes after the drain has looked for room.
    const auto held = hold([](const Frame& f) { return f.header.method == Method::node_usage && f.reply; });
    const auto drained =
        cluster.admin.send(cluster.address(0), Method::node_drain, drain_order(0).SerializeAsString());
    ASSERT_TRUE(until([&] { return *held > 0; }));
    ASSERT_OK(fill("big", 16));
    release();
    ASSERT_TRUE(until([&] { return drained->has_value(); }));
    ASSERT_OK(**drained);
    pass(1s);
    for (std::uint64_t index = 0; index < 16; ++index) EXPECT_EQ(read("big", object(index)), 7U);
    EXPECT_GT(usage(1).lacking_objects(), 0U);
}

TEST_F(Space, ACancelledFlattenGivesItsSpaceBack) {
    ASSERT_OK(begin(2, 2));
    ASSERT_OK(fill("big", 4));
    ASSERT_OK(snapshot("big", "s"));
    ASSERT_OK(clone("big@s", "clone"));
    EXPECT_EQ(code_of(cancel("clone")), Code::failed);
    const auto held = hold(
        [writes = 0](const Frame& f) mutable { return f.header.method == Method::write && ++writes > 4; });
    ASSERT_OK(flatten("clone"));
    ASSERT_TRUE(until([&] { return *held > 0; }));
    ASSERT_GT(used_objects(), 8U);
    ASSERT_OK(cancel("clone"));
    release();
    ASSERT_OK(audit(cluster));
    EXPECT_EQ(used_objects(), 8U);
    EXPECT_EQ(read("clone", object(3)), 7U);
}

TEST_F(Space, AnAlterCopyThatRunsOutOfRoomLeavesTheMarginAndCanBeUndone) {
    ASSERT_OK(begin(2, 1));
    ASSERT_OK(fill("big", 8));
    hold_work();
    ASSERT_OK(alter_copy("big", 2));
    ASSERT_OK(fill("rival", 5, 2));
    release();
    pass(30s);
    ASSERT_GT(usage(0).pending(), 0U);
    ASSERT_OK(open("big").write(block(2), 8));
    ASSERT_OK(write_image(0, 2));

    ASSERT_OK(cancel("big"));
    ASSERT_OK(audit(cluster));
    EXPECT_EQ(used_objects(), 8U + 2 * 5);
    EXPECT_EQ(read("big", block(2)), 8U);
    for (std::uint64_t index = 0; index < 8; ++index) EXPECT_EQ(read("big", block(index, 1000)), 7U);
}

TEST_F(Space, AMergeOnAStoreThatHoldsMoreThanItsSizeMakesNoStormOfEpochs) {
    cluster.add_machine().config.capacity *= 2;
    ASSERT_OK(begin(1, 1));
    ASSERT_OK(fill("big", 8));
    ASSERT_OK(snapshot("big", "s"));
    for (std::uint64_t index = 0; index < 8; ++index) ASSERT_OK(open("big").write(object(index), 8));
    node(0).crash();
    node(0).config.capacity = kMinStoreBytes;
    node(0).start();
    ASSERT_OK(cluster.await_calm());
    const Epoch before = epoch(0);
    ASSERT_OK(remove("big@s"));
    pass(60s);
    EXPECT_LE(epoch(0).value, before.value + 3);
    EXPECT_EQ(read("big", object(7)), 8U);
}

using Safety = Space;

TEST_F(Safety, AWriteAfterAlterCopyHasTheNewCopiesWhileOlderDataStillMoves) {
    ASSERT_OK(begin(3, 1));
    ASSERT_OK(snapshot(kVdi, "s"));
    hold_work();
    ASSERT_OK(alter_copy(kVdi, 3));
    ASSERT_OK(open(kVdi).write(block(0, 1), 2));
    for (const std::size_t number : {0, 1, 2}) {
        const auto has_three = [](const auto& entry) { return entry.first.shard.pool == PoolId(3); };
        EXPECT_EQ(std::ranges::count_if(inventory(number).copies, has_three), 1);
    }
    release();
    EXPECT_TRUE(ends_with_image(1));
    EXPECT_EQ(read(kVdi, block(0, 1)), 2U);
}

TEST_F(Safety, AMoveThatWasCalledOffClearsNothingThatCameAfterIt) {
    ASSERT_OK(begin(4, 2));
    desk = 1;
    ASSERT_OK(fill("v", 1));
    ASSERT_OK(snapshot("v", "s"));
    ASSERT_OK(open("v").write(block(0), 8));
    ASSERT_OK(clone("v@s", "c"));
    // The master gives the snapshot's layer the three copies that the clone is to have.
    const auto held =
        hold([&](const Frame& f) { return f.header.method == Method::write && is(f.from, 0) && !f.reply; });
    ASSERT_OK(alter_copy("c", 3));
    ASSERT_TRUE(until([&] { return *held > 0; }));
    ASSERT_OK(remove("c"));
    ASSERT_OK(remove("v@s"));
    // That calls it off, and the owner merges into the same layer.
    ASSERT_OK(alter_copy("v", 2));
    pass(500ms);
    release();
    ASSERT_OK(cluster.await_calm());
    EXPECT_EQ(read("v", block(0)), 8U);
    EXPECT_EQ(read("v", block(0, 1)), 7U);
}

TEST_F(Safety, CopiesForWhichZonesLackAreNotGoneBackTo) {
    ASSERT_OK(begin_with(2, 1, 3, 2));
    hold_work();
    ASSERT_OK(alter_copy(kVdi, 1));
    node(1).crash();
    ASSERT_TRUE(until([&] { return members(0) == "02"; }));
    const Result<> cancelled = cancel(kVdi);
    ASSERT_FALSE(cancelled);
    EXPECT_TRUE(cancelled.error().message.contains("needs 2 zones"));
}

TEST_F(Safety, MoreCopiesNeverNeedFewerForAWrite) {
    ASSERT_OK(begin_with(4, 0, 3, 3));
    ASSERT_OK(alter_copy(kVdi, 4));
    EXPECT_EQ(inventory(0).catalog.redundancies.at(PoolId(4)).min_copies, 3);
}

TEST_F(Safety, OfTwoDrainsThatAreUnsafeTogetherOneIsRefused) {
    ASSERT_OK(begin(2, 1));
    const auto held = hold([](const Frame& f) { return f.header.method == Method::vdi_usage; });
    const auto first =
        cluster.admin.send(cluster.address(0), Method::node_drain, drain_order(0).SerializeAsString());
    const auto second =
        cluster.admin.send(cluster.address(1), Method::node_drain, drain_order(1).SerializeAsString());
    pass(100ms);
    ASSERT_GE(*held, 2U);
    release();
    ASSERT_TRUE(until([&] { return *first && *second; }));
    EXPECT_NE((*first)->has_value(), (*second)->has_value());
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Safety, ARestoreWithTooFewZonesIsRefused) {
    ASSERT_OK(begin(1, 1));
    admin::pb::Restore restore;
    restore.set_name("restored");
    restore.set_tag("s");
    restore.set_size(kObjectBytes);
    restore.set_copies(3);
    EXPECT_EQ(code_of(order(Method::vdi_stage, restore)), Code::failed);
}

}  // namespace
}  // namespace sheepfold::sim
