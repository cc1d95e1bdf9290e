// Scheduled snapshots, under wrong clocks and changing masters.

#include "api/context.h"
#include "sheepfold/health/findings.h"
#include "sim/scenarios/site.h"

namespace sheepfold::sim {
namespace {

class Schedules : public Site {
protected:
    static constexpr Duration kPeriod = 20s;
    static constexpr Duration kYear = std::chrono::seconds(kSecondsPerYear);

    Result<> schedule(std::uint32_t keep) {
        admin::pb::ScheduleOrder request;
        request.set_name(kVdi);
        request.mutable_schedule()->set_every(kPeriod / 1s);
        request.mutable_schedule()->set_keep(keep);
        return order(wire::Method::vdi_schedule, request);
    }

    const catalog::Catalog& catalog_at_desk() { return *node(desk).management().membership.view().catalog; }

    /// The oldest first.
    std::vector<std::string> taken() {
        std::vector<const catalog::Vdi*> snapshots = catalog_at_desk().snapshots_of(kVdi);
        std::ranges::sort(snapshots, {}, &catalog::Vdi::id);
        std::vector<std::string> names;
        for (const catalog::Vdi* snapshot : snapshots) {
            if (snapshot->safekeeping().purpose == catalog::Purpose::schedule)
                names.push_back(snapshot->full_name());
        }
        return names;
    }

    /// Empty if there is no such finding.
    std::string complaint(std::size_t number) {
        const auto found = wire::parse_reply<admin::pb::Health>(
            cluster.admin.call(cluster.address(number), wire::Method::cluster_health));
        if (!found) return found.error().message;
        const health::Finding* finding = health::find(*found, health::kSnapshotMissed);
        return finding == nullptr ? "" : finding->message();
    }
};

TEST_F(Schedules, TakeOneSnapshotAPeriodWhoeverTakesItAndWhateverItsClockSays) {
    ASSERT_OK(begin(5));
    desk = 4;
    node(1).host.set_wall_skew(kYear);
    node(2).host.set_wall_skew(-kYear);
    ASSERT_OK(schedule(100));
    const Duration began = cluster.world.now();
    const auto pass_turn = [&](std::size_t turn) {
        pass(began + turn * kPeriod + kPeriod / 2 - cluster.world.now());
        EXPECT_EQ(taken().size(), turn);
        EXPECT_EQ(complaint(desk), "");
    };
    pass_turn(1);
    for (std::size_t owner = 1; owner <= 2; ++owner) {
        ASSERT_OK(write_image(owner, 1 + owner));
        pass_turn(1 + owner);
    }
    node(2).host.set_wall_skew(kYear);
    pass_turn(4);
    // The owner, and then one master after the other.
    node(2).crash();
    pass_turn(5);
    node(0).crash();
    pass_turn(6);
    node(1).crash();
    pass_turn(7);
    EXPECT_EQ(read(taken().at(1), block(0)), 2U);
    EXPECT_EQ(read(taken().at(2), block(0)), 3U);
}

TEST_F(Schedules, ThinByOrderAndNotByTheClock) {
    ASSERT_OK(begin(3));
    ASSERT_OK(snapshot(kVdi, "mine"));
    ASSERT_OK(schedule(2));
    pass(kPeriod / 2);
    for (Stamp stamp = 2; stamp <= 5; ++stamp) {
        node(0).host.set_wall_skew(-static_cast<int>(stamp) * kYear);
        ASSERT_OK(write_image(0, stamp));
        pass(kPeriod);
    }
    ASSERT_EQ(taken().size(), 2U);
    EXPECT_EQ(read(taken().front(), block(0)), 4U);
    EXPECT_EQ(read(taken().back(), block(0)), 5U);
    EXPECT_EQ(read(std::string(kVdi) + "@mine", block(0)), 1U);
    EXPECT_TRUE(ends_with_image(5));
}

TEST_F(Schedules, ATurnIsNotTakenTwiceWhenItsNodeDiesInIt) {
    ASSERT_OK(begin(3));
    desk = 2;
    ASSERT_OK(schedule(100));
    for (std::size_t turn = 1; turn <= 2; ++turn) {
        // The first time the master has been asked, and the second time it has decided.
        ASSERT_OK(write_image(1, 1 + turn));
        const Version before = catalog_at_desk().position;
        ASSERT_TRUE(until([&] {
            return turn == 1 ? node(1).management().timetable.entries().begin()->second.next_look >
                                   node(1).management().timetable.entries().begin()->second.due
                             : node(0).management().membership.view().catalog->position > before;
        }));
        node(1).crash(Crash::power_cut);
        node(1).start();
        pass(kPeriod / 2);
        EXPECT_EQ(taken().size(), turn);
    }
    EXPECT_TRUE(ends_with_image(3));
}

TEST_F(Schedules, AnOutageIsFollowedByOneSnapshotAndIsAFindingUntilTheNext) {
    ASSERT_OK(begin(3));
    ASSERT_OK(schedule(100));
    for (Machine& machine : cluster.machines) machine.crash(Crash::power_cut);
    pass(3 * kPeriod + kPeriod / 2);
    for (Machine& machine : cluster.machines) machine.start();
    ASSERT_OK(cluster.await_calm());
    pass(3s);
    EXPECT_EQ(taken().size(), 1U);
    EXPECT_EQ(complaint(1), "the schedule of \"disk\" for every 20 s has left out 2 of its snapshots");
    pass(kPeriod);
    EXPECT_EQ(taken().size(), 2U);
    EXPECT_EQ(complaint(1), "");
}

TEST_F(Schedules, ASnapshotThatCannotBeTakenIsAFinding) {
    ASSERT_OK(begin(3));
    ASSERT_OK(schedule(100));
    // As if its writes could not end.
    const volume::Gateways::Lane& lane =
        node(0).management().gateways.lane_of(catalog_at_desk().find(kVdi).value()->id);
    const std::shared_ptr<volume::SharedVdi> shared =
        lane.gateway->shared(catalog_at_desk().find(kVdi).value()->id);
    std::optional<Gate::Pass> stuck(shared->ownership().passes());
    pass(2 * kPeriod + kPeriod / 2);
    for (const std::size_t number : {0, 1})
        EXPECT_TRUE(complaint(number).contains("is late by")) << complaint(number);
    node(0).host.execute([&stuck] { stuck.reset(); }, lane.thread);
    EXPECT_TRUE(until([this] { return taken().size() == 2; }));
    EXPECT_EQ(complaint(1), "");
}

}  // namespace
}  // namespace sheepfold::sim
