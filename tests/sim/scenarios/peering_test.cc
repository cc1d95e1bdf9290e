#include "sim/checks/audit.h"
#include "sim/scenarios/story.h"

namespace sheepfold::sim {
namespace {

using wire::Method;

/// Starts all nodes, and cuts all power at the `last` peering message. False if there were fewer.
bool crash_all_in_peering(Story& story, unsigned last) {
    unsigned seen = 0;
    story.cluster.fabric.set_tap([&](const Frame& frame) {
        if (wire::service_of(frame.header.method) == wire::Service::peering && ++seen == last) {
            for (Machine& machine : story.cluster.machines) machine.crash(Crash::power_cut);
        }
        return Verdict::deliver;
    });
    for (Machine& machine : story.cluster.machines) {
        if (!machine.running()) machine.start();
    }
    story.cluster.world.run_until([&] { return seen >= last; }, 2s);
    story.release();
    return seen >= last;
}

TEST(Peering, KeepsAnObjectIfAllCrashWhileANewHolderActivatesWithoutIt) {
    bool crashed = true;
    for (unsigned last = 1; crashed; ++last) {
        SCOPED_TRACE(last);
        Story story;
        ASSERT_OK(story.begin(2, 2));
        story.cluster.add_machine();
        crashed = crash_all_in_peering(story, last);
        ASSERT_TRUE(crashed || last > 10);
        if (crashed) crash_all_in_peering(story, UINT_MAX);
        ASSERT_TRUE(story.ends_with_image(1));
    }
}

TEST(Peering, KeepsAnObjectThroughTwoHalfDonePeeringsThatPickDifferentVersions) {
    for (unsigned first = 1; first < 30; first += 2) {
        for (unsigned second = 1; second < 40; second += 5) {
            SCOPED_TRACE(testing::PrintToString(std::pair(first, second)));
            Story story;
            ASSERT_OK(story.begin(3));
            // Node 2 lacks version 8, and node 0 alone has version 9.
            story.node(2).crash();
            Client writer = story.client(0);
            ASSERT_OK(writer.write(kSpot, 8));
            story.hold([](const Frame& frame) { return frame.header.method == Method::write; });
            writer.begin_write(kSpot, 9);
            story.pass(20ms);
            story.node(1).crash(Crash::power_cut);
            story.node(0).crash(Crash::power_cut);
            for (const unsigned last : {first, second, UINT_MAX}) crash_all_in_peering(story, last);

            const Stamp seen = story.client(2).read(kSpot).value_or(kUnreadable);
            ASSERT_TRUE(seen == 8 || seen == 9) << seen;
            ASSERT_TRUE(story.ends_with_image(1));
            ASSERT_EQ(story.client(0).read(kSpot).value_or(kUnreadable), seen);
        }
    }
}

/// X has version 8, and Y an unacknowledged 9. Z alone activates, wanting 8. In a peering without Z, X alone
/// activates, and replaces the only 8 by 9. The next two peerings go by Z.
void replace_the_version_that_an_absent_holder_wants(std::size_t x, std::size_t y, std::size_t z) {
    Story story;
    for (int count = 0; count < 8; ++count) story.cluster.add_machine().config.gateway = count >= 3;
    ASSERT_OK(story.begin(8));
    ASSERT_OK(story.cluster.admin.set(story.cluster.address(7), kUnstablePenalty, 0));
    story.node(z).crash();
    Client writer = story.client(3);
    ASSERT_OK(writer.write(kSpot, 8));
    story.cluster.fabric.set_tap([&](const Frame& frame) {
        return frame.header.method == Method::write && story.is(frame.to, x) ? Verdict::hold
                                                                             : Verdict::deliver;
    });
    writer.begin_write(kSpot, 9);
    story.pass(20ms);
    story.node(3).crash(Crash::power_cut);

    const auto peer_among = [&](std::size_t one, std::size_t other, std::optional<std::size_t> unfinished) {
        for (const std::size_t store : {x, y, z}) {
            if (story.node(store).running()) story.node(store).crash(Crash::power_cut);
        }
        story.hold([](const Frame& frame) { return frame.header.method == Method::survey; });
        story.node(one).start();
        story.node(other).start();
        story.pass(5s);
        story.hold([&story, unfinished](const Frame& frame) {
            return unfinished && frame.header.method == Method::activate && story.is(frame.to, *unfinished);
        });
        story.pass(1s);
    };
    peer_among(x, z, x);
    peer_among(x, y, y);
    peer_among(y, z, std::nullopt);
    story.node(x).start();

    const Stamp seen = story.client(7).read(kSpot).value_or(kUnreadable);
    EXPECT_TRUE(seen == 8 || seen == 9) << seen;
    EXPECT_TRUE(story.ends_with_image(1));
}

TEST(Peering, KeepsAnObjectWhoseWantedVersionARivalPeeringReplaced) {
    // It takes one order of the shard's holders.
    std::array<std::size_t, 3> roles{0, 1, 2};
    do {
        SCOPED_TRACE(testing::PrintToString(roles));
        replace_the_version_that_an_absent_holder_wants(roles[0], roles[1], roles[2]);
    } while (std::ranges::next_permutation(roles).found);
}

}  // namespace
}  // namespace sheepfold::sim
