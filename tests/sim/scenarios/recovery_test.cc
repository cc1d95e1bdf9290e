#include <algorithm>
#include <array>

#include "sim/scenarios/story.h"

namespace sheepfold::sim {
namespace {

using Order = std::array<std::size_t, 3>;

/// Stops the nodes a second apart, with a new image after the first, and starts them again.
void crash_and_restart(Story& story, Order stops, Order starts, bool cleanly) {
    ASSERT_OK(story.begin(3));
    for (const std::size_t number : stops) {
        cleanly ? story.node(number).terminate() : story.node(number).crash();
        story.pass(1s);
        ASSERT_FALSE(story.node(number).running());
        if (number == stops[0]) {
            ASSERT_OK(story.write_image(stops[1], 2));
        }
    }
    for (const std::size_t number : starts) {
        story.pass(300ms);
        story.node(number).start();
    }
    ASSERT_OK(story.cluster.await_calm(2s));
    ASSERT_TRUE(story.ends_with_image(2));
}

TEST(CrashRecovery, LogsTheSixEpochs) {
    for (const bool cleanly : {false, true}) {
        Story story;
        crash_and_restart(story, {0, 1, 2}, {1, 0, 2}, cleanly);
        for (std::size_t number = 0; number < 3; ++number)
            EXPECT_EQ(story.table(number), "012 12 2 1 01 012");
    }
}

TEST(CrashRecovery, KeepsTheLastImageInAll36Orders) {
    Order stops{0, 1, 2};
    Order starts{0, 1, 2};
    do {
        do {
            for (const bool cleanly : {false, true}) {
                SCOPED_TRACE(testing::PrintToString(std::tuple(stops, starts, cleanly)));
                Story story;
                ASSERT_NO_FATAL_FAILURE(crash_and_restart(story, stops, starts, cleanly));
            }
        } while (std::ranges::next_permutation(starts).found);
    } while (std::ranges::next_permutation(stops).found);
}

TEST(CrashRecovery, GoesOnWithAQuorumOnlyAfterTheGraceTime) {
    Story story;
    ASSERT_OK(story.begin(3));
    for (Machine& machine : story.cluster.machines) machine.crash(Crash::power_cut);
    story.node(0).start();
    story.node(1).start();
    story.pass(25s);
    EXPECT_EQ(story.status(0), "waiting for 127.0.0.1:7002");
    EXPECT_TRUE(story.ends_with_image(1));
    EXPECT_EQ(story.table(0), "012 01");
}

TEST(CrashRecovery, AfterAShutdownTakesOneEpoch) {
    Story story;
    ASSERT_OK(story.begin(3));
    ASSERT_OK(story.cluster.admin.call(story.cluster.address(1), wire::Method::cluster_shutdown));
    ASSERT_TRUE(story.until([&] { return std::ranges::none_of(story.cluster.machines, &Machine::running); }));
    for (Machine& machine : story.cluster.machines) {
        EXPECT_OK(machine.exit().value());
        machine.start();
    }
    EXPECT_TRUE(story.ends_with_image(1));
    EXPECT_EQ(story.table(0), "012 012");
}

}  // namespace
}  // namespace sheepfold::sim
