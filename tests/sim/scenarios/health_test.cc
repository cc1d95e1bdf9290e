#include "sheepfold/health/findings.h"
#include "sim/scenarios/story.h"

namespace sheepfold::sim {
namespace {

class HealthFindings : public testing::Test, public Story {
protected:
    /// As "code code:0:1", with the numbers of the nodes.
    std::string findings(std::size_t number) {
        const auto found = wire::parse_reply<admin::pb::Health>(
            cluster.admin.call(cluster.address(number), wire::Method::cluster_health, {}, 7s));
        if (!found) return found.error().message;
        std::string text;
        for (const health::Finding& finding : found->findings()) {
            text += (text.empty() ? "" : " ") + finding.code();
            for (const std::string& address : finding.nodes()) text += {':', address.back()};
        }
        return text;
    }

    testing::AssertionResult comes_to(std::size_t number, const std::string& wanted) {
        std::string seen;
        for (const Duration end = cluster.world.now() + 60s; cluster.world.now() < end; pass(250ms)) {
            if (seen = findings(number); seen == wanted) return testing::AssertionSuccess();
        }
        return testing::AssertionFailure() << "the findings are: " << seen;
    }

    void stall_disk_for_good(std::size_t number) {
        node(number).disk().drive.stalled_until = cluster.world.now() + 2s;
        cluster.world.after(2010ms, [=, this] { stall_disk_for_good(number); });
    }
};

TEST_F(HealthFindings, TellCopiesThatMoveFromCopiesThatAreMissing) {
    ASSERT_OK(begin(3));
    EXPECT_EQ(findings(0), "");
    ASSERT_OK(cluster.admin.set(cluster.address(0), kRecoveryRate, 1));
    cluster.add_machine().start();
    ASSERT_TRUE(comes_to_members(0, "0123"));
    pass(5s);
    EXPECT_EQ(findings(0), "rebalancing:3");
    ASSERT_OK(cluster.admin.set(cluster.address(0), kRecoveryRate, 0));
    ASSERT_OK(cluster.await_calm());

    ASSERT_OK(cluster.admin.set(cluster.address(0), kRecoveryEnabled, 0));
    node(3).crash();
    ASSERT_OK(write_image(0, 2));
    node(3).start();
    ASSERT_TRUE(comes_to_members(0, "0123"));
    pass(5s);
    EXPECT_EQ(findings(0), "degraded:3 recovery-off");
}

TEST_F(HealthFindings, ANewNodeThatBringsAMissingZoneIsNotMerelyRebalancing) {
    ASSERT_OK(begin(2));
    ASSERT_OK(cluster.admin.set(cluster.address(0), kRecoveryEnabled, 0));
    cluster.add_machine().start();
    EXPECT_TRUE(comes_to(0, "degraded:2 recovery-off"));
}

TEST_F(HealthFindings, NameANodeThatIsSetAsideThroughItselfToo) {
    ASSERT_OK(begin(3));
    stall_disk_for_good(2);
    ASSERT_OK(write_image(0, 2));
    EXPECT_TRUE(comes_to(0, "degraded:2 slow:2 held-out:2"));
    EXPECT_TRUE(comes_to(2, "not-serving slow:2 held-out:2"));
    EXPECT_TRUE(cluster.admin.info(cluster.address(0))->warnings(0).contains("set aside"));
}

TEST_F(HealthFindings, NameASlowNodeThatStaysBesideAnOlderSheep) {
    cluster.add_machine().config.level = kLevel1;
    ASSERT_OK(begin(3));
    stall_disk_for_good(2);
    ASSERT_OK(write_image(0, 2));
    EXPECT_TRUE(comes_to(1, "slow:2 mixed-versions:0"));
}

TEST_F(HealthFindings, NameAllWhenAllAreSlow) {
    ASSERT_OK(begin(3));
    cluster.fabric.set_latency({.least = 150ms, .most = 200ms});
    ASSERT_OK(write_image(0, 2));
    EXPECT_TRUE(comes_to(0, "slow:0:1:2"));
}

TEST_F(HealthFindings, SayThatAnUpgradeIsDueOnceTheLastOlderSheepHasGone) {
    cluster.add_machine().config.level = kLevel1;
    ASSERT_OK(begin(3));
    node(0).crash();
    EXPECT_TRUE(comes_to(1, "degraded:0"));
    node(0).config.level = kHighestLevel;
    node(0).start();
    EXPECT_TRUE(comes_to(1, "upgrade-due"));
}

TEST_F(HealthFindings, DoNotWaitForAMemberThatOnlyBeats) {
    ASSERT_OK(begin(3));
    hold([this](const Frame& frame) {
        return frame.header.method == wire::Method::node_stat && is(frame.to, 2);
    });
    EXPECT_EQ(findings(0), "no-answer:2");
}

TEST_F(HealthFindings, WarnOfAStoreBeforeItIsFull) {
    ASSERT_OK(begin(1, 1));
    ASSERT_OK(cluster.admin.create(cluster.address(0), "ballast", kMinStoreBytes));
    auto guest = Client::open(node(0), "ballast");
    ASSERT_OK(guest);
    constexpr std::uint64_t kStep = kBlocksPerObject / 2;
    std::vector<std::string> seen{""};
    for (std::uint64_t block = 0; guest->write({block, kStep}, 2); block += kStep) {
        if (const std::string now_seen = findings(0); now_seen != seen.back()) seen.push_back(now_seen);
    }
    EXPECT_EQ(seen, (std::vector<std::string>{"", "nearly-full:0", "full:0"}));
}

}  // namespace
}  // namespace sheepfold::sim
