#pragma once

#include <gtest/gtest.h>

#include "sim/stamp.h"
#include "sim/world/disk.h"
#include "sim/world/host.h"
#include "storage/store/store.h"

/// One store on a simulated disk.
namespace sheepfold::store::rig {

using sim::Crash;
using sim::Seed;
using sim::Stamp;

inline constexpr Stamp kAbsent = UINT64_MAX;
/// The checksum does not match, so a gateway would turn to another copy.
inline constexpr Stamp kDamaged = UINT64_MAX - 1;
inline constexpr Stamp kGarbled = UINT64_MAX - 2;

inline ObjectId object(std::uint32_t index) {
    return {.shard = {.pool = PoolId(1), .bucket = static_cast<std::uint16_t>(index % 3)},
            .layer = LayerId(1),
            .index = index};
}

/// Each version's blocks carry its sequence number as their stamp.
inline Write write_of(ObjectId id, BlockRange range, Version follows, Stamp stamp) {
    Write write{.object = id, .range = range, .follows = follows, .makes = {Epoch(1), stamp}};
    write.data = sim::stamped(stamp, range.count);
    for (std::uint32_t i = 0; i < range.count; ++i) {
        write.checksums.push_back(block_checksum(id, range.first + i, block_at(write.data, 0)));
    }
    return write;
}

inline std::vector<Stamp> stamps_of(ObjectId id, BlockRange range, const Blocks& blocks) {
    std::vector<Stamp> stamps;
    for (std::uint32_t i = 0; i < range.count; ++i) {
        const BlockInfo info = blocks.infos[i];
        if (info.state != BlockState::data) {
            stamps.push_back(info.state == BlockState::zero ? 0 : kAbsent);
        } else if (info.checksum != block_checksum(id, range.first + i, block_at(blocks.data, i))) {
            stamps.push_back(kDamaged);
        } else {
            stamps.push_back(sim::stamp_of(block_at(blocks.data, i)).value_or(kGarbled));
        }
    }
    return stamps;
}

struct Rig {
    explicit Rig(Seed seed = Seed(1), std::uint64_t bytes = 64 * kMiB) : world(seed), capacity(bytes) {}
    ~Rig() { crash(Crash::kill); }

    Task<Result<>> opening() {
        store.emplace(Store::Files{*table, disk.journal, disk.data, disk.checksums},
                      Store::Options{.owner = NodeId({1, 1}),
                                     .capacity_bytes = capacity,
                                     .secret = world.dice().next(),
                                     .cache_bytes = cache_bytes,
                                     .on_failure = [this](const Error&) { ++failures; }});
        return store->open();
    }
    Result<> open() { return host.finish(opening()).value(); }

    void crash(Crash how) {
        host.end_tasks([this] { store.reset(); });
        disk.suffer(how);
    }

    Task<Result<>> writing(std::uint32_t index, BlockRange range, Stamp stamp) {
        return store->write(
            write_of(object(index), range, store->table().find(object(index)).version, stamp));
    }
    Result<> write(std::uint32_t index, BlockRange range, Stamp stamp) {
        return host.finish(writing(index, range, stamp)).value();
    }
    std::vector<Stamp> read(std::uint32_t index, BlockRange range) {
        const auto blocks = host.finish(store->read(object(index), range)).value();
        return blocks ? stamps_of(object(index), range, *blocks) : std::vector(range.count, kDamaged);
    }
    Result<> checkpoint() { return host.finish(store->checkpoint()).value(); }

    /// Writes whole objects while `room` allows it, as a gateway would. Returns how many.
    std::uint32_t fill(std::uint32_t most = UINT32_MAX) {
        std::uint32_t count = 0;
        for (; count < most && store->room() >= kBlocksPerObject; ++count) {
            EXPECT_TRUE(write(count, kWholeObject, 1));
        }
        return count;
    }

    sim::World world;
    std::uint64_t capacity;
    std::uint64_t cache_bytes = kMiB;
    sim::Disk disk{world};
    KeyValue* table = &disk.index;
    sim::Host host{world, "host"};
    std::optional<Store> store;
    unsigned failures = 0;
};

}  // namespace sheepfold::store::rig
