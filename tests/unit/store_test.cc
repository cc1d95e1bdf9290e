#include "store/store.h"

#include <gtest/gtest.h>

#include <numeric>

#include "sim/stamp.h"
#include "sim/world/disk.h"
#include "sim/world/host.h"

namespace sheepfold::store {
namespace {

using sim::Crash;
using sim::Seed;
using sim::Stamp;

constexpr Stamp kAbsent = UINT64_MAX;
/// The checksum does not match, so a gateway would turn to another copy.
constexpr Stamp kDamaged = UINT64_MAX - 1;
constexpr Stamp kGarbled = UINT64_MAX - 2;

ObjectId object(std::uint32_t index) {
    return {.shard = {.copies = 1, .bucket = static_cast<std::uint16_t>(index % 3)},
            .layer = LayerId(1),
            .index = index};
}

/// Each version's blocks carry its sequence number as their stamp.
Write write_of(ObjectId id, BlockRange range, Version follows, Stamp stamp) {
    Write write{.object = id, .range = range, .follows = follows, .makes = {Epoch(1), stamp}};
    write.data = sim::stamped(stamp, range.count);
    for (std::uint32_t i = 0; i < range.count; ++i) {
        write.checksums.push_back(block_checksum(id, range.first + i, block_at(write.data, 0)));
    }
    return write;
}

std::vector<Stamp> stamps_of(ObjectId id, BlockRange range, const Blocks& blocks) {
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
        store.emplace(disk.index, disk.journal, disk.data,
                      Store::Options{.owner = NodeId({1, 1}),
                                     .capacity_bytes = capacity,
                                     .secret = world.dice().next(),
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
    sim::Disk disk{world};
    sim::Host host{world, "host"};
    std::optional<Store> store;
    unsigned failures = 0;
};

/// Random changes and reads, several at a time, beside a list of what each object may hold.
class Model {
public:
    explicit Model(Rig& rig) : rig_(rig), dice_(rig.world.dice()) {}

    void start_work(unsigned rounds) {
        for (std::uint32_t index = 0; index < kObjects; ++index) {
            rig_.host.start(change(index, rounds));
            rig_.host.start(watch(index));
        }
    }
    [[nodiscard]] bool working() const { return workers_.in_use() > 0; }

    /// Each object is whole, in a version that was sent and is no older than the last one acknowledged.
    void verify_after_restart() {
        std::uint64_t data_blocks = 0;
        for (std::uint32_t index = 0; index < kObjects; ++index) {
            auto& [images, acknowledged] = objects_.at(index);
            const Image found{rig_.store->table().find(object(index)).version, rig_.read(index, kRange)};
            ASSERT_NE(std::find(images.begin() + acknowledged, images.end(), found), images.end())
                << "object " << index << " in version " << found.version.sequence;
            images = {found};
            acknowledged = 0;
            data_blocks +=
                std::ranges::count_if(found.blocks, [](Stamp s) { return s != 0 && s != kAbsent; });
        }
        if (dice_.one_in(2)) return;
        ASSERT_TRUE(rig_.checkpoint());
        ASSERT_EQ(rig_.store->used_bytes(), data_blocks * kBlockBytes);
    }

private:
    static constexpr std::uint32_t kObjects = 3;
    static constexpr BlockRange kRange{.first = 0, .count = 2 * kBlocksPerPage};

    struct Image {
        Version version;
        std::vector<Stamp> blocks = std::vector(kRange.count, kAbsent);

        bool operator==(const Image&) const = default;
    };
    struct History {
        std::vector<Image> images{1};
        std::ptrdiff_t acknowledged = 0;
    };

    BlockRange draw_range() {
        const std::uint32_t count = dice_.between(1U, dice_.one_in(4) ? 40U : kMaxInlineBlocks);
        return {.first = dice_.between(0U, kRange.count - count), .count = count};
    }

    Write next_write(std::uint32_t index, bool zero) {
        auto& images = objects_.at(index).images;
        Write write = write_of(object(index), draw_range(), images.back().version, ++last_stamp_);
        if (zero)
            write = {
                .object = write.object, .range = write.range, .follows = write.follows, .makes = write.makes};
        images.push_back({write.makes, images.back().blocks});
        std::fill_n(&images.back().blocks[write.range.first], write.range.count, zero ? 0 : last_stamp_);
        return write;
    }

    Task<Result<>> stage_and_commit(Write write) {
        std::vector<std::uint32_t> blocks(write.range.count);
        std::iota(blocks.begin(), blocks.end(), write.range.first);
        Transaction transaction;
        Update& update = transaction.updates.emplace_back();
        update.object = write.object;
        update.state.version = write.makes;
        auto staged = co_await rig_.store->stage(update, blocks, write.checksums, write.data);
        if (!staged) co_return staged;
        co_return co_await rig_.store->commit(std::move(transaction));
    }

    std::vector<Task<Result<>>> next_changes(std::uint32_t index) {
        std::vector<Task<Result<>>> changes;
        if (dice_.one_in(24)) {
            objects_.at(index).images.emplace_back();
            changes.push_back(rig_.store->commit({.updates = {Update::removal(object(index))}}));
        } else if (dice_.one_in(8)) {
            changes.push_back(stage_and_commit(next_write(index, false)));
        } else {
            for (int count = dice_.between(1, 4); count > 0; --count) {
                changes.push_back(rig_.store->write(next_write(index, dice_.one_in(6))));
            }
        }
        return changes;
    }

    Task<> change(std::uint32_t index, unsigned rounds) {
        const auto permit = co_await workers_.acquire();
        for (; rounds > 0; --rounds) {
            std::vector<Task<Result<>>> changes = next_changes(index);
            for (auto& task : changes) task.start();
            for (auto& task : changes) {
                const Result<> done = co_await task;
                EXPECT_TRUE(done) << done.error().message;
                ++objects_.at(index).acknowledged;
            }
            if (dice_.one_in(30)) (void)co_await rig_.store->checkpoint();
        }
    }

    Task<> watch(std::uint32_t index) {
        const History& history = objects_.at(index);
        while (working()) {
            const std::ptrdiff_t oldest = history.acknowledged;
            const BlockRange range = draw_range();
            const auto blocks = co_await rig_.store->read(object(index), range);
            const std::vector<Stamp> seen = stamps_of(object(index), range, blocks.value());
            const auto matches = [&](const Image& image) {
                return std::equal(seen.begin(), seen.end(), &image.blocks[range.first]);
            };
            EXPECT_TRUE(std::any_of(history.images.begin() + oldest, history.images.end(), matches));
            co_await sleep_for(200us);
        }
    }

    Rig& rig_;
    sim::Dice& dice_;
    std::array<History, kObjects> objects_;
    Stamp last_stamp_ = 0;
    Semaphore workers_{kObjects};
};

TEST(Store, SurvivesAPowerCutAtEveryStep) {
    bool finished = false;
    for (unsigned steps = 0; !finished && !HasFailure(); ++steps) {
        SCOPED_TRACE(steps);
        Rig rig(Seed(3));
        Model model(rig);
        ASSERT_TRUE(rig.open());
        model.start_work(25);
        for (unsigned step = 0; step < steps; ++step) rig.world.step();
        finished = !model.working();
        if (finished) {
            EXPECT_GT(rig.disk.index.rows().size(), 1U) << "the work must include a checkpoint";
        }
        rig.crash(Crash::power_cut);
        ASSERT_TRUE(rig.open());
        model.verify_after_restart();
    }
}

TEST(Store, SurvivesCrashAfterCrashWhileItsJournalWraps) {
    for (std::uint64_t seed = 1; seed <= 8 && !HasFailure(); ++seed) {
        SCOPED_TRACE(seed);
        Rig rig{Seed(seed)};
        Model model(rig);
        sim::Dice& dice = rig.world.dice();
        rig.disk.drive.latency.spike = 10ms;
        for (int life = 0; life < 40 && !HasFailure(); ++life) {
            if (dice.one_in(4)) {
                (void)rig.host.finish(rig.opening(), dice.between(0ms, 3ms));
                rig.crash(Crash::power_cut);
            }
            ASSERT_TRUE(rig.open());
            model.verify_after_restart();
            model.start_work(1000);
            rig.world.run_for(dice.between(0ms, 40ms));
            rig.crash(dice.one_in(3) ? Crash::kill : Crash::power_cut);
        }
        const Superblock super = **rig.host.finish(Index(rig.disk.index).read_superblock()).value();
        EXPECT_GT(super.journal_start, 3 * super.journal_blocks);
    }
}

TEST(Store, RefusesAWriteThatLeavesAGap) {
    Rig rig;
    ASSERT_TRUE(rig.open());
    ASSERT_TRUE(rig.write(0, {0, 1}, 1));
    EXPECT_FALSE(rig.host.finish(rig.store->write(write_of(object(0), {0, 1}, {Epoch(1), 2}, 3))).value());
    EXPECT_EQ(rig.read(0, {0, 2}), (std::vector<Stamp>{1, kAbsent}));
}

TEST(Store, KeepsTheOldDataWholeIfALargeWritesRecordCouldOvertakeItsData) {
    for (std::uint64_t seed = 1; seed <= 20; ++seed) {
        Rig rig{Seed(seed)};
        ASSERT_TRUE(rig.open());
        ASSERT_TRUE(rig.write(0, {0, 64}, 1));
        rig.disk.data.slow_writes_by(100ms);
        EXPECT_FALSE(rig.host.finish(rig.writing(0, {0, 64}, 2), 50ms));
        rig.crash(Crash::power_cut);
        ASSERT_TRUE(rig.open());
        EXPECT_EQ(rig.read(0, {0, 64}), std::vector<Stamp>(64, 1));
    }
}

TEST(Store, GivesMostOfItsCapacityToUserData) {
    for (const auto& [capacity, percent] : {std::pair(512 * kMiB, 50U), std::pair(8 * kGiB, 90U)}) {
        Rig rig(Seed(1), capacity);
        ASSERT_TRUE(rig.open());
        EXPECT_GE(rig.fill() * kObjectBytes, capacity / 100 * percent);
        EXPECT_LE(rig.disk.data.size() + rig.disk.journal.size(), capacity);
    }
}

TEST(Store, TakesOverwritesWithoutEndAt85PercentFull) {
    Rig rig(Seed(1), 512 * kMiB);
    ASSERT_TRUE(rig.open());
    const auto objects = static_cast<std::uint32_t>(rig.store->room() * 85 / 100 / kBlocksPerObject);
    ASSERT_EQ(rig.fill(objects), objects);
    std::vector expected(objects, std::vector<Stamp>(kBlocksPerObject, 1));
    sim::Dice& dice = rig.world.dice();
    for (std::uint64_t written = 0, stamp = 2; written < 3 * rig.capacity; ++stamp) {
        const std::uint32_t index = dice.below(objects);
        const std::uint32_t count = dice.between(1U, dice.one_in(2) ? kMaxInlineBlocks : 256U);
        const BlockRange range{.first = dice.between(0U, kBlocksPerObject - count), .count = count};
        if (rig.store->room() < count) {
            ASSERT_TRUE(rig.checkpoint());
        }
        ASSERT_GE(rig.store->room(), count);
        ASSERT_TRUE(rig.write(index, range, stamp));
        std::fill_n(&expected[index][range.first], count, stamp);
        written += count * kBlockBytes;
    }
    for (std::uint32_t index = 0; index < objects; ++index)
        ASSERT_EQ(rig.read(index, kWholeObject), expected[index]);
}

/// Fills the reserve too. The store must then refuse, restart, and take deletes.
void expect_orderly_fullness(Rig& rig) {
    std::uint32_t index = 0;
    Result<> written;
    while ((written = rig.write(index, {0, index % 2 == 0 ? 200U : 8U}, 1))) ++index;
    EXPECT_EQ(written.error().code, Code::full);
    EXPECT_EQ(rig.store->room(), 0U);
    EXPECT_FALSE(rig.store->table().find(object(index)).exists());

    rig.crash(Crash::power_cut);
    ASSERT_TRUE(rig.open());
    EXPECT_EQ(rig.read(0, {0, 200}), std::vector<Stamp>(200, 1));
    ASSERT_TRUE(rig.host.finish(rig.store->commit({.updates = {Update::removal(object(0))}})).value());
    EXPECT_TRUE(rig.write(index, {0, 200}, 2));
    EXPECT_EQ(rig.failures, 0U);
}

TEST(Store, AtItsCapacityRefusesWritesAndStillRestartsAndDeletes) {
    Rig rig;
    ASSERT_TRUE(rig.open());
    expect_orderly_fullness(rig);
}

TEST(Store, OnAFullFileSystemDoesTheSameAndGoesOnOnceThereIsSpace) {
    Rig rig;
    rig.disk.drive.free_bytes = 30 * kMiB;
    ASSERT_TRUE(rig.open());
    expect_orderly_fullness(rig);
    rig.disk.drive.free_bytes = kGiB;
    EXPECT_TRUE(rig.world.run_until([&] { return rig.store->room() > kBlocksPerObject; }, 10s));
}

TEST(Store, EndsAtItsFirstFailedSync) {
    for (const std::uint32_t blocks : {1U, 64U, 0U}) {
        Rig rig;
        ASSERT_TRUE(rig.open());
        ASSERT_TRUE(rig.write(0, {0, 4}, 1));
        rig.disk.drive.fail_next_sync = true;
        EXPECT_FALSE(blocks > 0 ? rig.write(1, {0, blocks}, 2) : rig.checkpoint());
        EXPECT_FALSE(rig.write(2, {0, 1}, 3));
        EXPECT_EQ(rig.failures, 1U);
        rig.crash(Crash::power_cut);
        ASSERT_TRUE(rig.open());
        EXPECT_EQ(rig.read(0, {0, 4}), std::vector<Stamp>(4, 1));
    }
}

TEST(Store, NeverPassesOffADamagedJournalAsGood) {
    // Each write makes a frame of three blocks. Damage to the last cannot be told from a torn write.
    constexpr std::uint32_t kWrites = 4;
    for (std::uint64_t block = 0; block < 3 * (kWrites - 1); ++block) {
        for (const std::size_t byte : {0, 8, 30, 40, 70, 110}) {
            Rig rig;
            ASSERT_TRUE(rig.open());
            for (std::uint32_t index = 0; index < kWrites; ++index)
                ASSERT_TRUE(rig.write(index, {0, 2}, index + 1));
            rig.crash(Crash::kill);
            rig.disk.journal.flip_bit(block, byte * 8);
            if (const auto opened = rig.open(); block % 3 == 0) {
                ASSERT_FALSE(opened);
                EXPECT_TRUE(opened.error().message.contains("the journal is damaged"));
                continue;
            }
            for (std::uint32_t index = 0; index < kWrites; ++index) {
                std::vector<Stamp> expected(2, index + 1);
                if (index == block / 3) expected[block % 3 - 1] = kDamaged;
                EXPECT_EQ(rig.read(index, {0, 2}), expected);
            }
        }
    }
}

TEST(Store, NeverPassesOffADamagedIndexAsGood) {
    for (std::uint64_t seed = 1; seed <= 60; ++seed) {
        Rig rig{Seed(seed)};
        ASSERT_TRUE(rig.open());
        for (std::uint32_t index = 0; index < 2; ++index) ASSERT_TRUE(rig.write(index, {0, 64}, index + 1));
        ASSERT_TRUE(rig.checkpoint());
        rig.crash(Crash::kill);

        sim::Dice& dice = rig.world.dice();
        auto& [key, value] = dice.pick(rig.disk.index.rows());
        if (key.starts_with('p') && dice.one_in(2)) {
            dice.pick(value) ^= 1;
        } else {
            value.resize(dice.below(value.size()));
        }
        if (!rig.open()) continue;
        unsigned damaged = 0;
        for (std::uint32_t index = 0; index < 2; ++index) {
            for (const Stamp stamp : rig.read(index, {0, 64})) {
                damaged += stamp == kDamaged ? 1 : 0;
                ASSERT_TRUE(stamp == index + 1 || stamp == kDamaged) << seed;
            }
        }
        EXPECT_GT(damaged, 0U) << seed;
    }
}

TEST(Store, RefusesAnUnknownFormatByItsNumberAndChangesNothing) {
    Rig rig;
    ASSERT_TRUE(rig.open());
    rig.crash(Crash::kill);
    rig.disk.index.rows().at("s").replace(0, 4, encode_fields(std::uint32_t{77}));
    const auto before = rig.disk.index.rows();
    const auto opened = rig.open();
    ASSERT_FALSE(opened);
    EXPECT_TRUE(opened.error().message.contains("version 77"));
    EXPECT_EQ(rig.disk.index.rows(), before);
}

}  // namespace
}  // namespace sheepfold::store
