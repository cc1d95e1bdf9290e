#include "storage/disks/disk_placement.h"

#include <gtest/gtest.h>

#include "sheepfold/cluster/placement.h"

namespace sheepfold::disks {
namespace {

constexpr auto kAnyMayMove = [](ShardId) { return true; };

/// A host with disks of these sizes, in TiB.
struct Host {
    explicit Host(std::initializer_list<std::uint64_t> sizes) {
        for (const std::uint64_t size : sizes) plug(size);
    }

    void plug(std::uint64_t size) {
        disks.push_back({.space = {.size = size << 40U, .usable = size << 40U, .room = size << 40U}});
    }

    void hold(std::uint16_t count) {
        for (std::uint16_t bucket = 0; bucket < count; ++bucket)
            shards.push_back({.pool = PoolId(3), .bucket = bucket});
    }

    /// Deals, and carries the moves out. Each shard then has `objects(shard)`.
    std::uint64_t settle(const std::function<std::uint64_t(ShardId)>& objects) {
        const DiskPlan plan = place_on_disks(shards, disks, kAnyMayMove);
        for (Contents& disk : disks) {
            disk.shards = {};
            disk.space.used = 0;
        }
        for (std::size_t i = 0; i < shards.size(); ++i) {
            Contents& home = disks[plan.homes[i]];
            home.shards[shards[i]] = {.activated = Epoch(1), .objects = objects(shards[i])};
            home.space.used += objects(shards[i]) * kObjectBytes;
        }
        for (Contents& disk : disks) disk.space.room = disk.space.size - disk.space.used;
        return plan.objects_moved;
    }

    /// As a part of its size.
    [[nodiscard]] double fullest() const {
        double most = 0;
        for (const Contents& disk : disks)
            most =
                std::max(most, static_cast<double>(disk.space.used) / static_cast<double>(disk.space.size));
        return most;
    }

    [[nodiscard]] std::uint64_t sum(std::uint64_t health::Space::* figure) const {
        std::uint64_t total = 0;
        for (const Contents& disk : disks) total += disk.space.*figure;
        return total;
    }

    [[nodiscard]] double excess() const {
        return fullest() * static_cast<double>(sum(&health::Space::size)) /
               static_cast<double>(sum(&health::Space::used));
    }

    std::vector<ShardId> shards;
    std::vector<Contents> disks;
};

std::uint64_t even(ShardId /*shard*/) {
    return 100;
}

TEST(DiskPlacement, GoesBySizeAndThenLeavesTheShardsAlone) {
    Host host{1, 2, 5};
    host.hold(800);
    host.settle(even);
    EXPECT_EQ(host.disks[0].shards.size(), 100U);
    EXPECT_EQ(host.disks[2].shards.size(), 500U);
    EXPECT_EQ(host.settle(even), 0U);
}

TEST(DiskPlacement, GivesANewDiskItsShareAndMovesLittleElse) {
    Host host{1, 1, 1};
    host.hold(1200);
    host.settle(even);
    host.plug(1);
    EXPECT_EQ(place_on_disks(host.shards, host.disks, [](ShardId) { return false; }).objects_moved, 0U);
    EXPECT_LE(host.settle(even), 310U * 100);
    EXPECT_LT(host.excess(), 1.02);
}

TEST(DiskPlacement, EvensOutByUseWhatHasFilledUnevenly) {
    const auto lopsided = [](ShardId shard) -> std::uint64_t { return shard.bucket % 4 == 0 ? 300 : 50; };
    Host host{1, 1, 1, 1};
    host.hold(400);
    host.settle(lopsided);
    ASSERT_GT(host.excess(), 2);
    host.settle(lopsided);
    EXPECT_LT(host.excess(), 1.05);
    EXPECT_EQ(host.settle(lopsided), 0U);
}

TEST(DiskPlacement, EmptiesADrainingDiskAndPassesOverOneWithoutRoom) {
    Host host{1, 1, 1};
    host.hold(30);
    host.settle(even);
    host.disks[0].draining = true;
    host.disks[1].space.room = 0;
    host.settle(even);
    EXPECT_EQ(host.disks[0].shards.size(), 0U);
    EXPECT_LE(host.disks[1].shards.size(), 10U);
}

/// The fullest disk of the site, over its share.
double worst_disk(std::vector<Host> hosts, std::uint64_t seed) {
    EpochRecord record;
    for (std::uint32_t number = 0; number < hosts.size(); ++number) {
        record.members.push_back({.id = NodeId({mix(seed * 1000 + number), mix(~seed - number)}),
                                  .zone = Zone(number),
                                  .weight = hosts[number].sum(&health::Space::size)});
    }
    const Placement placement(record, {.copies = 3, .min_copies = 2});
    for (std::uint16_t bucket = 0; bucket < kBuckets; ++bucket) {
        for (const Member* holder : placement.holders(bucket).nodes)
            hosts[holder->zone.value].shards.push_back({.pool = PoolId(3), .bucket = bucket});
    }
    double fullest = 0;
    double size = 0;
    for (Host& host : hosts) {
        host.settle(even);
        fullest = std::max(fullest, host.fullest());
        size += static_cast<double>(host.sum(&health::Space::size));
    }
    return fullest * size / (3.0 * kBuckets * 100 * kObjectBytes);
}

TEST(Balance, NoDiskOfTwentyHostsIsATenthOverItsShare) {
    const std::vector equal(20, Host{8, 8, 8, 8, 8, 8, 8, 8});
    std::vector unequal(8, equal.front());
    unequal.resize(14, Host{4, 4, 4, 4, 8, 8});
    unequal.resize(20, Host{16, 16, 16, 16, 8, 8, 4, 4, 4, 4});
    for (std::uint64_t seed = 1; seed <= 10; ++seed) {
        EXPECT_LE(worst_disk(equal, seed), 1.1) << seed;
        EXPECT_LE(worst_disk(unequal, seed), 1.1) << seed;
    }
}

}  // namespace
}  // namespace sheepfold::disks
