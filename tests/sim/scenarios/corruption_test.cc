#include "sim/checks/audit.h"
#include "sim/checks/inventory.h"
#include "sim/scenarios/story.h"

namespace sheepfold::sim {
namespace {

void rot_every_block(Machine& machine) {
    SimFile& data = machine.disk().data;
    for (std::uint64_t block = 0; block < data.written_blocks(); ++block) data.flip_bit(block, 77);
}

TEST(Corruption, DoesNotSpreadToANodeThatIsReplaced) {
    for (const std::size_t victim : {0, 1}) {
        Story story;
        ASSERT_OK(story.begin(3));
        ASSERT_OK(story.cluster.await_calm());
        rot_every_block(story.node(victim));
        story.node(2).crash();
        story.node(2).wipe();
        story.node(2).start();
        ASSERT_OK(story.cluster.await_calm());

        const Inventory fresh = take_inventory(story.node(2)).value();
        EXPECT_EQ(fresh.copies.size(), Story::kObjects);
        for (const auto& [object, copy] : fresh.copies) EXPECT_EQ(copy.damaged, 0U);
        // Reading through the victim mends it, or the audit would fail.
        EXPECT_TRUE(story.ends_with_image(1));
    }
}

TEST(Corruption, OfEveryCopyFailsThatBlockAlone) {
    Story story;
    ASSERT_OK(story.begin(2, 2));
    ASSERT_OK(story.client(0).write(kSpot, 7));
    ASSERT_OK(story.cluster.await_calm());
    const Buffer contents(kBlockBytes);
    for (const Machine& machine : story.cluster.machines) {
        for (std::uint64_t block = 0; block < machine.disk().data.written_blocks(); ++block) {
            machine.disk().data.peek(block, contents.bytes());
            if (stamp_of(contents.bytes()) == 7U) machine.disk().data.flip_bit(block, 0);
        }
    }
    const Result<Stamp> read = story.client(0).read(kSpot);
    EXPECT_TRUE(!read && read.error().code == Code::corrupt);
    EXPECT_TRUE(story.reads_image(0, 1));
    ASSERT_OK(story.client(0).write(kSpot, 8));
    EXPECT_TRUE(story.ends_with_image(1));
}

TEST(Corruption, OfEveryPresentCopyWaitsForTheNodeThatIsAway) {
    Story story;
    ASSERT_OK(story.begin(3));
    ASSERT_OK(story.cluster.await_calm());
    story.node(2).crash();
    ASSERT_TRUE(story.comes_to_members(0, "01"));
    for (const std::size_t victim : {0, 1}) rot_every_block(story.node(victim));
    Client reader = story.client(0);
    const Pending<Stamp> read = reader.begin_read({0});
    story.pass(5s);
    EXPECT_FALSE(read->has_value());
    story.node(2).start();
    EXPECT_EQ(reader.await(read), 1U);
    EXPECT_TRUE(story.ends_with_image(1));
}

/// Nodes 0 and 1 are gone past their grace, and node 2 has nothing but bad blocks.
void leave_one_rotted_node(Story& story) {
    ASSERT_OK(story.begin(3));
    ASSERT_OK(story.cluster.admin.set(story.cluster.address(2), kLeaveGrace, 0));
    ASSERT_OK(story.cluster.await_calm());
    story.node(0).crash();
    ASSERT_TRUE(story.comes_to_members(2, "12"));
    story.node(1).crash();
    ASSERT_TRUE(story.comes_to_members(2, "2"));
    ASSERT_TRUE(story.until([&] { return records_on(story.node(2).disk()).back()->leave.empty(); }));
    rot_every_block(story.node(2));
}

TEST(Corruption, OfTheLastHolderWaitsForNodesThatHaveLostTheirPlace) {
    Story story;
    ASSERT_NO_FATAL_FAILURE(leave_one_rotted_node(story));
    Client reader = story.client(2);
    const Pending<Stamp> read = reader.begin_read({0});
    story.pass(5s);
    EXPECT_FALSE(read->has_value());
    EXPECT_EQ(story.status(2), "waiting for 127.0.0.1:7000, 127.0.0.1:7001");
    story.node(0).start();
    story.node(1).start();
    EXPECT_EQ(reader.await(read), 1U);
    EXPECT_TRUE(story.ends_with_image(1));
}

TEST(Corruption, OfTheLastHolderFailsOnceTheOthersAreDeclaredLost) {
    Story story;
    ASSERT_NO_FATAL_FAILURE(leave_one_rotted_node(story));
    const auto info = story.cluster.admin.info(story.cluster.address(2)).value();
    ASSERT_EQ(info.nodes_size(), 3);
    for (const int gone : {1, 2})
        ASSERT_OK(story.cluster.admin.declare_lost(story.cluster.address(2), info.nodes(gone).uuid()));
    EXPECT_EQ(story.client(2).read({0}).error().code, Code::corrupt);
}

TEST(Corruption, IsNotCopiedWhileAFormerHolderWithAGoodCopyIsAway) {
    Story story;
    ASSERT_OK(story.begin(2, 2));
    ASSERT_OK(story.cluster.admin.set(story.cluster.address(0), kLeaveGrace, 0));
    ASSERT_OK(story.cluster.await_calm());
    rot_every_block(story.node(1));
    story.node(0).crash();
    for (int added = 0; added < 2; ++added) story.cluster.add_machine().start();
    story.pass(10s);
    ASSERT_EQ(story.members(1), "123");
    EXPECT_TRUE(story.status(1).contains("127.0.0.1:7000")) << story.status(1);
    story.node(0).start();
    EXPECT_TRUE(story.ends_with_image(1));
}

}  // namespace
}  // namespace sheepfold::sim
