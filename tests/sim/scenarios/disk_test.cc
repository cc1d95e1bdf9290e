#include "sheepfold/health/findings.h"
#include "sim/scenarios/site.h"

namespace sheepfold::sim {
namespace {

using wire::Method;

class Disks : public Site {
protected:
    /// With a thread for each disk.
    Result<> begin_with_disks(std::size_t nodes, unsigned disks, unsigned copies, std::uint16_t buckets = 8) {
        for (std::size_t number = 0; number < nodes; ++number) {
            Machine& machine = cluster.add_machine();
            machine.config.cores = disks;
            machine.config.buckets = buckets;
            for (unsigned count = 0; count < disks; ++count) machine.add_disk();
        }
        return begin(nodes, copies);
    }

    std::map<std::string, Disk*>& mounts(std::size_t number) { return node(number).folders().mounts; }
    /// As "ok failed".
    std::string states(std::size_t number) {
        std::string text;
        const auto node = cluster.admin.stat(cluster.address(number)).value_or(admin::pb::NodeUsage());
        for (const admin::pb::Disk& disk : node.disks())
            text.append(text.empty() ? "" : " ").append(health::word_for(disk.state()));
        return text;
    }
    testing::AssertionResult comes_to_states(std::size_t number, const std::string& wanted) {
        const auto check = [&] {
            return states(number) == wanted ? Result<>()
                                            : fail(Code::retry, "its disks are {}", states(number));
        };
        return succeeded(cluster.poll(check, 60s));
    }
    Result<> md(std::size_t number, Method method, const std::string& path) {
        return cluster.admin.order_disk(cluster.address(number), method, path);
    }
    /// Returns the disk.
    Disk* restart_without(std::size_t number, const std::string& path) {
        node(number).crash();
        Disk* disk = mounts(number).extract(path).mapped();
        node(number).start();
        return disk;
    }
    /// How many objects of the image read as `stamp`, without waiting for the others.
    unsigned count_reading(Stamp stamp) {
        Client guest = open(kVdi);
        unsigned count = 0;
        for (std::uint64_t index = 0; index < kObjects; ++index) {
            const Result<Stamp> found = guest.await(guest.begin_read(block(index)), 2s);
            const Stamp seen = found ? *found : found.error().code == Code::corrupt ? kEio : kNoAnswer;
            count += seen == stamp ? 1 : 0;
        }
        return count;
    }
    std::uint64_t used(std::size_t number, int disk) { return usage(number).disks(disk).used(); }
};

TEST_F(Disks, OneThatFailsCostsOnlyItsShardsAndTheGuestsOfItsHostGoOn) {
    ASSERT_OK(begin_with_disks(3, 2, 3));
    Client guest = client(0);
    ASSERT_OK(guest.write(kSpot, 5));
    mounts(0).at("/d1")->drive.broken = true;
    ASSERT_OK(write_image(0, 2));
    EXPECT_EQ(guest.read(kSpot), 5U);
    EXPECT_EQ(states(0), "ok failed");
    ASSERT_OK(cluster.await_calm());
    EXPECT_EQ(std::ranges::count(table(1), '0'), epoch(1).value) << "node 0 has been out";
    EXPECT_EQ(used(0, 0), (kObjects + 1) * kBlockBytes);

    mounts(0).at("/d1")->drive.broken = false;
    ASSERT_OK(md(0, Method::disk_plug, "/d1"));
    EXPECT_TRUE(ends_with_image(2));
}

TEST_F(Disks, OneThatDiesWhileIdleIsMissed) {
    ASSERT_OK(begin_with_disks(3, 2, 3));
    ASSERT_OK(set(kScrubRate, 0));
    pass(5s);
    mounts(1).at("/d0")->drive.broken = true;
    EXPECT_TRUE(comes_to_states(1, "failed ok"));
}

TEST_F(Disks, OneThatHangsIsSetAsideAndTakenBack) {
    ASSERT_OK(begin_with_disks(3, 2, 3));
    ASSERT_OK(set(kUnstablePenalty, 1));
    const Duration start = cluster.world.now();
    mounts(0).at("/d0")->drive.stalled_until = start + 40s;
    ASSERT_OK(write_image(0, 2));
    EXPECT_LT(cluster.world.now() - start, 12s);
    EXPECT_EQ(states(0), "slow ok");
    EXPECT_EQ(members(0), "012");
    pass(40s);
    EXPECT_TRUE(comes_to_states(0, "ok ok"));
    EXPECT_TRUE(ends_with_image(2));
}

TEST_F(Disks, TheOnlyCopyOnAMissingDiskIsAwaitedAndFoundUnderAnotherPath) {
    ASSERT_OK(begin_with_disks(1, 2, 1));
    Disk* away = restart_without(0, "/d0");
    ASSERT_TRUE(comes_to_states(0, "missing ok"));
    EXPECT_EQ(count_reading(1), kObjects / 2);
    EXPECT_EQ(count_reading(kNoAnswer), kObjects / 2);
    EXPECT_FALSE(mounts(0).contains("/d0")) << "the bare mount point was made a disk";

    node(0).crash();
    mounts(0)["/d0"] = std::exchange(mounts(0).at("/d1"), away);
    node(0).start();
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Disks, OneThatIsMountedLateIsFoundUnaided) {
    ASSERT_OK(begin_with_disks(1, 2, 1));
    Disk* away = restart_without(0, "/d1");
    ASSERT_TRUE(comes_to_states(0, "ok missing"));
    mounts(0)["/d1"] = away;
    EXPECT_TRUE(comes_to_states(0, "ok ok"));
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Disks, ANodeIsNoWitnessForWhatItsMissingDiskAloneHas) {
    for (int number = 0; number < 2; ++number) {
        Machine& machine = cluster.add_machine();
        machine.add_disk();
        machine.add_disk();
    }
    cluster.add_machine().config.gateway = true;
    ASSERT_OK(begin(3, 2));
    node(1).crash();
    ASSERT_TRUE(comes_to_members(0, "02"));
    ASSERT_OK(write_image(0, 2));
    Disk* away = restart_without(0, "/d0");
    node(1).start();
    ASSERT_TRUE(until([&] { return members(2) == "012"; }));
    pass(5s);
    EXPECT_EQ(count_reading(2), kObjects / 2);
    EXPECT_EQ(count_reading(kNoAnswer), kObjects / 2);

    mounts(0)["/d0"] = away;
    ASSERT_TRUE(comes_to_states(0, "ok ok"));
    EXPECT_TRUE(ends_with_image(2));
}

TEST_F(Disks, OneThatReturnsStaleIsBroughtUpToDate) {
    ASSERT_OK(begin_with_disks(3, 2, 3));
    Disk* away = restart_without(0, "/d0");
    ASSERT_OK(write_image(1, 2));
    ASSERT_OK(cluster.await_calm());
    mounts(0)["/d0"] = away;
    ASSERT_TRUE(comes_to_states(0, "ok ok"));
    EXPECT_TRUE(ends_with_image(2));
    EXPECT_GT(used(0, 0), 0U);
}

TEST_F(Disks, WhatOnlyALostDiskHadGivesEioAndTheDiskIsRefused) {
    ASSERT_OK(begin_with_disks(1, 2, 1));
    EXPECT_FALSE(md(0, Method::disk_lost, "/d0"));
    Disk* away = restart_without(0, "/d0");
    ASSERT_TRUE(comes_to_states(0, "missing ok"));
    ASSERT_OK(md(0, Method::disk_lost, "/d0"));
    EXPECT_EQ(count_reading(kEio), kObjects / 2);
    EXPECT_EQ(count_reading(1), kObjects / 2);

    mounts(0)["/d0"] = away;
    const Result<> plugged = md(0, Method::disk_plug, "/d0");
    EXPECT_TRUE(!plugged && plugged.error().message.contains("was declared lost"));
    node(0).crash();
    node(0).start();
    ASSERT_TRUE(comes_to_states(0, "ok"));
    EXPECT_EQ(count_reading(kEio), kObjects / 2);
}

TEST_F(Disks, ADeadOneIsNotTakenForBadBlocks) {
    ASSERT_OK(begin_with_disks(1, 2, 1));
    ASSERT_OK(cluster.await_calm());
    mounts(0).at("/d0")->drive.broken = true;
    EXPECT_EQ(count_reading(kEio), 0U);
    mounts(0).at("/d0")->drive.broken = false;
    ASSERT_OK(md(0, Method::disk_plug, "/d0"));
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Disks, AnOldCopyOfOneIsRefusedEvenIfItIsOfTheLastEpoch) {
    ASSERT_OK(begin_with_disks(1, 2, 1));
    Stamp stamp = 1;
    for (const bool cleanly : {false, true}) {
        ASSERT_OK(cluster.await_calm());
        Disk& disk = *mounts(0).at("/d0");
        Disk backup(cluster.world);
        backup.copy_from(disk);
        ASSERT_OK(write_image(0, ++stamp));
        cleanly ? node(0).terminate() : pass(10s);
        ASSERT_TRUE(until([&] { return !cleanly || !node(0).running(); }));
        node(0).crash();
        Disk real(cluster.world);
        real.copy_from(disk);
        disk.copy_from(backup);
        node(0).start();
        ASSERT_TRUE(comes_to_states(0, "failed ok"));
        EXPECT_EQ(count_reading(stamp - 1), 0U);
        node(0).crash();
        disk.copy_from(real);
        node(0).start();
    }
    EXPECT_TRUE(ends_with_image(stamp));
}

TEST_F(Disks, OneThatHangsWhileItIsPluggedHoldsUpNoOther) {
    ASSERT_OK(begin_with_disks(1, 1, 1));
    Disk& hung = node(0).folders().add("/hung");
    // It is read twice before it is written to.
    hung.drive.latency = {.least = 100ms, .most = 100ms};
    cluster.world.after(150ms, [&] { hung.drive.stalled_until = cluster.world.now() + 1h; });
    EXPECT_FALSE(md(0, Method::disk_plug, "/hung"));
    EXPECT_OK(md(0, Method::disk_plug, "/good"));
    EXPECT_TRUE(reads_image(0, 1));
}

TEST_F(Disks, TheMountPointOfOneThatWasUnpluggedStaysEmpty) {
    ASSERT_OK(begin_with_disks(1, 2, 1));
    ASSERT_OK(md(0, Method::disk_unplug, "/d0"));
    ASSERT_TRUE(comes_to_states(0, "ok"));
    restart_without(0, "/d0");
    EXPECT_TRUE(ends_with_image(1));
    EXPECT_FALSE(mounts(0).contains("/d0"));
}

TEST_F(Disks, ThatOfAnotherNodeAndACopyAreRefusedByNameWithNothingChanged) {
    ASSERT_OK(begin_with_disks(2, 1, 2));
    for (const std::size_t owner : {1, 0}) {
        node(0).crash();
        const SimTable::Rows before = node(0).disk().epochs.rows();
        node(0).config.disks.resize(1);
        node(0).add_disk().copy_from(*mounts(owner).at("/d0"));
        node(0).start();
        EXPECT_TRUE(refusal_of(0).contains(owner == 1 ? "\"/d1\" is a disk of another node"
                                                      : "\"/d1\" and \"/d0\" are the same disk"));
        EXPECT_EQ(node(0).disk().epochs.rows(), before);
    }
}

TEST_F(Disks, OneThatIsAddedGetsItsShareAndTheDirectoryCanThenBeUnplugged) {
    cluster.add_machine().config.buckets = 64;
    ASSERT_OK(begin(1, 1));
    ASSERT_OK(cluster.admin.create(cluster.address(0), "wide", 64 * kObjectBytes));
    for (std::uint64_t index = 0; index < 64; ++index) ASSERT_OK(open("wide").write(block(index), 7));
    node(0).folders().add("/new");
    ASSERT_OK(md(0, Method::disk_plug, "/new"));
    const auto is_even = [&]() -> Result<> {
        if (auto calm = cluster.await_calm(0s); !calm) return calm;
        return used(0, 0) == used(0, 1) ? Result<>()
                                        : fail(Code::retry, "{} against {}", used(0, 0), used(0, 1));
    };
    ASSERT_OK(cluster.poll(is_even, 60s));

    ASSERT_OK(md(0, Method::disk_unplug, SimFolders::kDirectory));
    ASSERT_TRUE(comes_to_states(0, "ok"));
    EXPECT_FALSE(md(0, Method::disk_unplug, "/new"));
    node(0).crash(Crash::power_cut);
    node(0).start();
    EXPECT_TRUE(ends_with_image(1));
    EXPECT_EQ(usage(0).disks(0).path(), "/new");
    for (std::uint64_t index = 0; index < 64; ++index) EXPECT_EQ(read("wide", block(index)), 7U);
}

TEST_F(Disks, OneThatIsUnpluggedStaysUntilItsDataHasMoved) {
    ASSERT_OK(begin_with_disks(1, 2, 1));
    ASSERT_OK(set(kRecoveryEnabled, 0));
    ASSERT_OK(md(0, Method::disk_unplug, "/d0"));
    pass(10s);
    EXPECT_EQ(states(0), "draining ok");
    ASSERT_OK(set(kRecoveryEnabled, 1));
    ASSERT_TRUE(comes_to_states(0, "ok"));
    restart_without(0, "/d0");
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Disks, AnUnplugOutlastsAPowerCutAndOneWithoutRoomIsRefused) {
    ASSERT_OK(begin_with_disks(1, 3, 1));
    ASSERT_OK(md(0, Method::disk_unplug, "/d1"));
    node(0).crash(Crash::power_cut);
    node(0).start();
    ASSERT_TRUE(comes_to_states(0, "ok ok"));
    EXPECT_TRUE(ends_with_image(1));

    ASSERT_OK(fill("big", 16));
    const Result<> refused = md(0, Method::disk_unplug, "/d0");
    EXPECT_TRUE(!refused && refused.error().code == Code::full);
}

TEST_F(Disks, HealingLeavesTheGuestsTheirRoomOnTheSiblings) {
    ASSERT_OK(begin_with_disks(3, 2, 3));
    ASSERT_OK(fill("big", 16));
    mounts(0).at("/d0")->drive.broken = true;
    ASSERT_OK(write_image(0, 2));
    ASSERT_TRUE(comes_to_states(0, "failed ok"));
    pass(30s);
    EXPECT_TRUE(usage(0).out_of_space());
    EXPECT_GT(usage(0).disks(1).room(), 0U);
    for (std::uint64_t index = 0; index < 16; ++index) EXPECT_OK(open("big").write(block(index), 8));
    EXPECT_TRUE(reads_image(0, 2));
}

using Threads = Disks;

TEST_F(Threads, ABusyDataThreadDelaysNoBeat) {
    ASSERT_OK(begin_with_disks(3, 2, 3));
    const Epoch before = epoch(0);
    node(1).host.stall_thread(1, 3s);
    pass(5s);
    EXPECT_EQ(epoch(0), before);
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Threads, OneThatNeverComesBackTakesItsNodeOut) {
    ASSERT_OK(begin_with_disks(3, 2, 3));
    node(1).host.stall_thread(2, 1h);
    ASSERT_OK(write_image(0, 2));
    EXPECT_TRUE(comes_to_members(0, "02"));
    EXPECT_TRUE(reads_image(2, 2));
}

TEST_F(Threads, AClientThatAsksHearsOfANewSizeOnItsOwnThread) {
    ASSERT_OK(begin_with_disks(2, 2, 2));
    Client told = client(1);
    Client untold = client(1);
    unsigned times = 0;
    node(1).host.execute(
        [&] { told.volume().on_resized([&] { times += told.thread().is_current() ? 1 : 100; }); },
        &told.thread());
    admin::pb::VdiChange resize;
    resize.set_name(kVdi);
    resize.set_size(kGiB);
    ASSERT_OK(order(Method::vdi_resize, resize));
    ASSERT_OK(snapshot(kVdi, "s"));
    EXPECT_EQ(times, 1U);
    EXPECT_OK(told.write(block(kObjects), 2));
    EXPECT_FALSE(untold.write(block(kObjects), 3));
}

TEST_F(Threads, ABusyControlThreadDelaysNoGuest) {
    ASSERT_OK(begin_with_disks(3, 2, 3));
    Client guest = client(0);
    for (Machine& machine : cluster.machines) machine.host.stall_thread(0, 400ms);
    EXPECT_OK(guest.await(guest.begin_write(kSpot, 2), 50ms));
    EXPECT_EQ(guest.await(guest.begin_read(kSpot), 50ms), 2U);
}

}  // namespace
}  // namespace sheepfold::sim
