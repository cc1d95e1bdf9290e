#include "sheepfold/health/findings.h"
#include "sim/scenarios/site.h"
#include "storage/replica/scrubber.h"

namespace sheepfold::sim {
namespace {

class Scrub : public Site {
protected:
    void SetUp() override {
        ASSERT_OK(begin(2, 2));
        ASSERT_OK(fill("big", 10));
        ASSERT_OK(cluster.await_calm());
    }
    admin::pb::Health health() {
        return wire::parse_reply<admin::pb::Health>(
                   cluster.admin.call(cluster.address(0), wire::Method::cluster_health))
            .value();
    }
};

TEST_F(Scrub, EndsWithinItsPeriodThoughTheSheepRestartsAgainAndAgain) {
    rot_all(1);
    ASSERT_OK(set(kScrubPeriod, 1000));
    ASSERT_OK(set(kScrubRate, 1));
    std::uint64_t mended = 0;
    for (int life = 0; life < 5; ++life) {
        pass(195s);
        EXPECT_EQ(usage(1).disks(0).scrubbed(),
                  mended + usage(1).mended_blocks() >= 10 * kBlocksPerObject + kObjects);
        mended += usage(1).mended_blocks();
        EXPECT_TRUE(life > 0 || mended < 6 * kBlocksPerObject) << "it hurries for no reason";
        node(1).terminate();
        ASSERT_TRUE(until([&] { return !node(1).running(); }));
        node(1).start();
    }
    EXPECT_EQ(mended, 10 * kBlocksPerObject + kObjects);
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Scrub, ThatIsLateIsAFindingUntilItHasCaughtUp) {
    ASSERT_OK(set(kScrubRate, 0));
    ASSERT_OK(set(kScrubPeriod, 100));
    pass(300s);
    EXPECT_GE(health().scrub_age(), 300U);
    EXPECT_EQ(health::find(health(), health::kScrubLate), nullptr);
    ASSERT_OK(set(kScrubRate, 1));
    EXPECT_NE(health::find(health(), health::kScrubLate), nullptr);
    pass(100s);
    EXPECT_LT(health().scrub_age(), 100U);
    EXPECT_EQ(health::find(health(), health::kScrubLate), nullptr);
}

TEST(ScrubPace, TakesEightTerabytesThroughInAWeekAndLeavesGuestsMostOfTheDisk) {
    constexpr std::uint64_t kStep = 8 * kGiB;
    for (const bool has_clients : {false, true}) {
        replica::ScrubPace pace{.least_rate = kScrubRate.initial,
                                .period = std::chrono::seconds(kScrubPeriod.initial),
                                .bytes_left = 8 * kTiB};
        for (; pace.bytes_left > 0; pace.bytes_left -= kStep)
            pace.elapsed += pace.interval(kStep, 10s, has_clients);
        EXPECT_LT(pace.elapsed, pace.period);
        EXPECT_GT(pace.elapsed, pace.period * (has_clients ? 9 : 6) / 10);
    }
    const replica::ScrubPace late{.least_rate = 1, .period = 1s, .elapsed = 1h, .bytes_left = kTiB};
    EXPECT_GE(late.interval(kMiB, 10ms, true), 50ms);
}

}  // namespace
}  // namespace sheepfold::sim
