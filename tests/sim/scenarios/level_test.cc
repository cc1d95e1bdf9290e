#include "control/membership/storage.h"
#include "sim/scenarios/site.h"

namespace sheepfold::sim {
namespace {

class Levels : public Site {
protected:
    void SetUp() override {
        for (const Level level : {kLevel2, kLevel2, kLevel1}) cluster.add_machine().config.level = level;
        ASSERT_OK(begin(3));
    }

    Result<> upgrade() { return order(wire::Method::cluster_upgrade, admin::pb::Upgrade()); }
    unsigned level() { return cluster.admin.info(cluster.address(0)).value().level(); }
    Level stored_level(std::size_t number) {
        return node(number).host.finish(membership::load(node(number).disk().epochs)).value().value().level;
    }
    void restart_at(std::size_t number, Level level) {
        node(number).crash();
        node(number).config.level = level;
        node(number).start();
    }
    static std::string refusal(const Result<>& outcome) { return outcome ? "" : outcome.error().message; }
};

TEST_F(Levels, RiseOnlyOnceEveryNodeIsPresentAndAble) {
    EXPECT_EQ(level(), 1U);
    EXPECT_TRUE(refusal(cancel(kVdi)).contains("cluster upgrade"));
    EXPECT_TRUE(refusal(upgrade()).contains("127.0.0.1:7002 runs"));
    node(2).crash();
    ASSERT_TRUE(comes_to_members(0, "01"));
    EXPECT_TRUE(refusal(upgrade()).contains("127.0.0.1:7002 is absent"));
    restart_at(2, kLevel2);
    ASSERT_OK(cluster.await_calm());
    EXPECT_EQ(stored_level(2), kLevel1);

    ASSERT_OK(upgrade());
    EXPECT_EQ(level(), 2U);
    for (const std::size_t number : {0, 1, 2}) EXPECT_EQ(stored_level(number), kLevel2);
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Levels, KeepOutANodeThatIsTooOld) {
    node(2).crash();
    ASSERT_OK(give_up(2));
    ASSERT_OK(upgrade());
    const Epoch before = epoch(0);
    cluster.add_machine().config.level = kLevel1;
    node(3).start();
    EXPECT_TRUE(refusal_of(3).contains("127.0.0.1:7003"));
    EXPECT_EQ(epoch(0), before);
}

TEST_F(Levels, AnUpgradeThatOnlyItsMasterHeardOfStopsNoOlderSheep) {
    restart_at(2, kLevel2);
    ASSERT_OK(cluster.await_calm());
    const auto held = hold([](const Frame& f) { return control_in(f).catalog().has_append(); });
    cluster.admin.send(cluster.address(0), wire::Method::cluster_upgrade, {});
    ASSERT_TRUE(until([&] { return *held > 0; }));
    pass(100ms);
    ASSERT_EQ(stored_level(0), kLevel2);
    node(0).crash(Crash::power_cut);
    ASSERT_TRUE(comes_to_members(1, "12"));
    release();
    restart_at(2, kLevel1);
    ASSERT_TRUE(until([&] { return node(2).started(); }));
    ASSERT_OK(write_image(1, 2));
    // It hears the older sheep before it learns of the later epochs.
    const auto refusals = std::make_shared<unsigned>();
    hold([refusals](const Frame& frame) {
        *refusals += control_in(frame).has_refusal() ? 1 : 0;
        return control_in(frame).has_history() || control_in(frame).has_view();
    });
    node(0).start();
    pass(2s);
    ASSERT_LT(epoch(0), epoch(2));
    EXPECT_EQ(*refusals, 0U);
    release();
    EXPECT_TRUE(ends_with_image(2));
    EXPECT_EQ(level(), 1U);
}

TEST_F(Levels, BelowTwoWarnThatLossesCannotBeMarked) {
    admin::pb::NodeRef lost;
    lost.set_uuid(uuid(2));
    node(2).crash();
    ASSERT_TRUE(comes_to_members(0, "01"));
    const auto reply = wire::parse_reply<admin::pb::Warnings>(
        cluster.admin.call(cluster.address(0), wire::Method::node_lost, lost.SerializeAsString()));
    ASSERT_OK(reply);
    EXPECT_EQ(reply->warnings_size(), 1);
}

/// Node 2 is held out, so it learns the latest record and not the later changes of the catalog.
class Fork : public Site {
protected:
    void SetUp() override {
        ASSERT_OK(begin(3));
        ASSERT_OK(set(kUnstablePenalty, 600));
        for (int drops = 0; drops < 4; ++drops) {
            ASSERT_TRUE(comes_to_members(0, "012"));
            node(2).crash();
            ASSERT_TRUE(comes_to_members(0, "01"));
            node(2).start();
        }
        ASSERT_TRUE(until([&] { return epoch(2) == epoch(0); }));
        pass(1s);
        ASSERT_EQ(members(0), "01");
    }

    void force() {
        node(0).crash();
        node(1).crash();
        pass(5s);
        desk = 2;
        ASSERT_OK(cluster.admin.recover(cluster.address(2), true));
    }
};

TEST_F(Fork, OfTheCatalogWithinOneEpochIsRefusedAndNoIdIsUsedTwice) {
    ASSERT_OK(fill("payroll", 1));
    const std::uint64_t next_id = inventory(0).catalog.next_id;
    ASSERT_NO_FATAL_FAILURE(force());
    EXPECT_GE(inventory(2).catalog.next_id, next_id);
    node(0).start();
    EXPECT_TRUE(refusal_of(0).contains("forked"));
}

TEST_F(Fork, IsNotSuspectedOfANodeWhoseCatalogHasNotGoneOn) {
    ASSERT_NO_FATAL_FAILURE(force());
    node(0).start();
    node(1).start();
    EXPECT_TRUE(ends_with_image(1));
}

using ForcedRecovery = Site;

TEST_F(ForcedRecovery, IsOfferedWhenTheQuorumGoesBetweenTwoEpochsOfARecovery) {
    ASSERT_OK(begin(3));
    node(0).crash();
    ASSERT_TRUE(comes_to_members(1, "12"));
    const Epoch last = epoch(1);
    for (const std::size_t number : {1, 2}) node(number).crash();
    hold([last](const Frame& f) { return control_in(f).has_flush() && control_in(f).epoch() > last.value; });
    for (const std::size_t number : {0, 1, 2}) {
        node(number).start();
        pass(100ms);
    }
    ASSERT_TRUE(until([&] { return epoch(0) > last; }));
    ASSERT_EQ(members(0), "0");
    node(2).crash();
    release();
    pass(5s);
    EXPECT_EQ(status(0), "waiting for 127.0.0.1:7002");
    ASSERT_OK(cluster.admin.recover(cluster.address(0), true));
    EXPECT_TRUE(reads_image(0, 1));
}

}  // namespace
}  // namespace sheepfold::sim
