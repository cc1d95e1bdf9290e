// What rests on extents: merges that move nothing, planned reads, and space that goes back.
#include "model.h"

namespace sheepfold::store::rig {
namespace {

/// In the place of object 0, one layer up.
ObjectId upper() {
    return {.shard = object(0).shard, .layer = LayerId(2), .index = 0};
}

/// Each of the first 128 blocks is 1 below; the even ones are 2 above.
struct TwoLayers : Rig {
    explicit TwoLayers(Seed seed = Seed(1)) : Rig(seed) {
        EXPECT_TRUE(open() && write(0, {0, 128}, 1));
        for (std::uint32_t block = 0; block < 128; block += 2) {
            Write next = write_of(upper(), {block, 1}, version_of(upper()), 2);
            next.makes.sequence = block + 1;
            EXPECT_TRUE(host.finish(store->write(std::move(next))).value());
        }
    }

    Version version_of(const ObjectId& id) { return store->table().find(id).version; }
    Adoption adoption() {
        return {.object = object(0),
                .follows = version_of(object(0)),
                .makes = {Epoch(2), 1},
                .from = upper().layer,
                .from_version = version_of(upper())};
    }
    Task<Result<>> merging() {
        if (auto settled = co_await store->settle(upper()); !settled) co_return settled;
        co_return co_await store->adopt(adoption());
    }
    Task<Result<>> merging_and_clearing() {
        if (auto merged = co_await merging(); !merged) co_return merged;
        if (world.dice().one_in(2)) (void)co_await store->checkpoint();
        Transaction removal{.updates = {Update::removal(upper())}};
        if (auto removed = co_await store->commit(std::move(removal)); !removed) co_return removed;
        co_return co_await store->checkpoint();
    }
    std::vector<Stamp> read_upper() {
        return stamps_of(upper(), {0, 128}, host.finish(store->read(upper(), {0, 128})).value().value());
    }
    static std::vector<Stamp> striped(Stamp even, Stamp odd) {
        std::vector<Stamp> stamps(128, odd);
        for (std::size_t block = 0; block < stamps.size(); block += 2) stamps[block] = even;
        return stamps;
    }
};

TEST(Adoption, WritesNoDataAndFreesWhatItReplaces) {
    TwoLayers rig;
    ASSERT_TRUE(rig.checkpoint());
    rig.disk.data.slow_writes_by(24h);
    ASSERT_TRUE(rig.host.finish(rig.merging_and_clearing(), 1s).value());
    EXPECT_EQ(rig.read(0, {0, 128}), TwoLayers::striped(2, 1));
    EXPECT_EQ(rig.store->used_bytes(), 128 * kBlockBytes);
}

TEST(Adoption, NeedsBothVersionsAndSettledBlocks) {
    TwoLayers rig;
    EXPECT_EQ(rig.host.finish(rig.store->adopt(rig.adoption())).value().error().code, Code::retry);
    ASSERT_TRUE(rig.checkpoint());
    for (Version Adoption::* version : {&Adoption::follows, &Adoption::from_version}) {
        Adoption stale = rig.adoption();
        ++(stale.*version).sequence;
        EXPECT_FALSE(rig.host.finish(rig.store->adopt(stale)).value());
    }
    EXPECT_EQ(rig.read(0, {0, 128}), TwoLayers::striped(1, 1));
}

TEST(Adoption, LeavesEachObjectItsOwnBytesWhileTheyShareBlocks) {
    TwoLayers rig;
    ASSERT_TRUE(rig.host.finish(rig.merging()).value() && rig.checkpoint());
    rig.crash(Crash::power_cut);
    ASSERT_TRUE(rig.open());
    for (std::uint32_t first = 0; first < 128; first += kMaxInlineBlocks)
        ASSERT_TRUE(rig.write(0, {first, kMaxInlineBlocks}, 3 + first));
    ASSERT_TRUE(rig.checkpoint());
    // Whatever was freed is now written over.
    rig.fill();
    EXPECT_EQ(rig.read_upper(), TwoLayers::striped(2, kAbsent));
}

TEST(Adoption, KeepsTakenBlocksReadableWhenTheyAreOverwrittenInPlace) {
    TwoLayers rig;
    ASSERT_TRUE(rig.host.finish(rig.merging_and_clearing()).value());
    ASSERT_TRUE(rig.write(0, {0, 4}, 5) && rig.checkpoint());
    rig.crash(Crash::power_cut);
    ASSERT_TRUE(rig.open());
    EXPECT_EQ(rig.read(0, {0, 6}), (std::vector<Stamp>{5, 5, 5, 5, 2, 1}));
}

TEST(Adoption, SurvivesAPowerCutAtEveryStep) {
    for (std::uint64_t seed = 1; seed <= 4; ++seed) {
        bool finished = false;
        for (unsigned steps = 0; !finished && !HasFailure(); ++steps) {
            TwoLayers rig{Seed(seed)};
            const auto outcome = rig.host.begin(rig.merging_and_clearing());
            for (unsigned step = 0; step < steps; ++step) rig.world.step();
            finished = outcome->has_value();
            rig.crash(Crash::power_cut);
            ASSERT_TRUE(rig.open() && rig.checkpoint());
            const bool merged = rig.version_of(object(0)).epoch == Epoch(2);
            const bool cleared = !rig.version_of(upper());
            EXPECT_EQ(rig.read(0, {0, 128}), TwoLayers::striped(merged ? 2 : 1, 1));
            EXPECT_EQ(rig.read_upper(), TwoLayers::striped(cleared ? kAbsent : 2, kAbsent));
            EXPECT_EQ(rig.store->used_bytes(), (merged ? 128 : 192) * kBlockBytes);
        }
    }
}

TEST(Defragmenting, PutsAMergedObjectTogetherUnlessItChangesMeanwhile) {
    TwoLayers rig;
    ASSERT_TRUE(rig.host.finish(rig.merging_and_clearing()).value());
    rig.disk.data.slow_writes_by(100ms);
    const auto overtaken = rig.host.begin(rig.store->defragment(object(0)));
    rig.world.run_for(50ms);
    ASSERT_TRUE(rig.write(0, {0, 1}, 9));
    ASSERT_TRUE(rig.world.run_until([&] { return overtaken->has_value(); }, 1s));
    EXPECT_FALSE(overtaken->value().value());

    EXPECT_TRUE(rig.host.finish(rig.store->defragment(object(0))).value().value());
    EXPECT_FALSE(rig.host.finish(rig.store->defragment(object(0))).value().value());
    ASSERT_TRUE(rig.checkpoint());
    std::vector<Stamp> expected = TwoLayers::striped(2, 1);
    expected[0] = 9;
    EXPECT_EQ(rig.read(0, {0, 128}), expected);
    EXPECT_EQ(rig.store->used_bytes(), 128 * kBlockBytes);
}

TEST(ReadPlan, ReadsAStretchWithGapsAndTheBlocksThatReplaceThemInTwo) {
    std::vector<Entry> entries(100);
    for (std::uint64_t i = 0; i < entries.size(); ++i)
        entries[i].place = Place::at(Place::Kind::settled, i % 5 == 1 ? 1000 + i / 5 : i);
    const ReadPlan plan(entries);
    ASSERT_EQ(plan.reads.size(), 2U);
    EXPECT_EQ(plan.reads[0].blocks, 100U);
    EXPECT_EQ(plan.reads[1].blocks, 20U);
}

TEST(Checksums, ThatHaveRottedEndTheStoreRatherThanCondemnGoodBlocks) {
    Rig rig;
    ASSERT_TRUE(rig.open() && rig.write(0, {0, 64}, 1) && rig.checkpoint());
    rig.crash(Crash::kill);
    rig.disk.checksums.flip_bit(0, 70);
    ASSERT_TRUE(rig.open());
    EXPECT_FALSE(rig.host.finish(rig.store->describe(object(0), {0, 64})).value());
    EXPECT_EQ(rig.failures, 1U);
}

TEST(FreedSpace, GoesBackToTheFileSystemAndIsTakenAgainAcrossARestart) {
    Rig rig(Seed(1), 256 * kMiB);
    ASSERT_TRUE(rig.open());
    const std::uint32_t objects = rig.fill();
    const std::uint64_t full = rig.disk.data.space_taken();
    for (std::uint32_t index = 0; index < objects; ++index) {
        if (index % 8 != 0) {
            ASSERT_TRUE(
                rig.host.finish(rig.store->commit({.updates = {Update::removal(object(index))}})).value());
        }
    }
    ASSERT_TRUE(rig.world.run_until([&] { return rig.disk.data.space_taken() < full / 3; }, 30s));
    rig.crash(Crash::power_cut);
    ASSERT_TRUE(rig.open());
    EXPECT_LT(rig.disk.data.space_taken(), full / 3);
    for (std::uint32_t index = 0; index < objects; ++index) {
        if (index % 8 != 0) {
            ASSERT_TRUE(rig.write(index, kWholeObject, 2));
        }
    }
    for (std::uint32_t index = 0; index < objects; ++index)
        ASSERT_EQ(rig.read(index, kWholeObject),
                  std::vector<Stamp>(kBlocksPerObject, index % 8 == 0 ? 1 : 2));
}

TEST(Checksums, ThatAreWipedStayUnknownWhenANeighbourIsWritten) {
    Rig rig;
    ASSERT_TRUE(rig.open() && rig.write(0, {0, 64}, 1) && rig.checkpoint());
    rig.crash(Crash::kill);
    const std::vector<std::byte> zeros(kBlockBytes);
    const Bytes piece = zeros;
    ASSERT_TRUE(
        rig.host.finish(rig.disk.checksums.write(0, std::span(&piece, 1), Durability::on_return)).value());
    ASSERT_TRUE(rig.open() && rig.write(0, {0, 1}, 2) && rig.checkpoint());
    EXPECT_FALSE(rig.host.finish(rig.store->describe(object(0), {1, 1})).value());
}

TEST(FreedSpace, IsKeptAtAStartAsFarAsReplayedWritesNeedIt) {
    Rig rig(Seed(1), 256 * kMiB);
    ASSERT_TRUE(rig.open());
    const std::uint32_t objects = rig.fill();
    const std::uint64_t full = rig.disk.data.space_taken();
    for (std::uint32_t index = 0; index < objects; ++index)
        ASSERT_TRUE(
            rig.host.finish(rig.store->commit({.updates = {Update::removal(object(index))}})).value());
    ASSERT_TRUE(rig.world.run_until([&] { return rig.disk.data.space_taken() < full / 3; }, 30s));
    ASSERT_TRUE(rig.write(0, {0, 8}, 2));
    rig.crash(Crash::kill);
    rig.disk.data.leave_headroom(UINT64_MAX);
    ASSERT_TRUE(rig.open() && rig.checkpoint());
    EXPECT_EQ(rig.read(0, {0, 8}), std::vector<Stamp>(8, 2));
}

TEST(Overlay, CountsRemovedObjectsTowardsACheckpoint) {
    Overlay overlay;
    for (std::uint32_t index = 0; index < 100; ++index)
        overlay.apply({.updates = {Update::removal(object(index))}});
    EXPECT_GE(overlay.entry_count, 100 * kBlocksPerObject / 8);
}

}  // namespace
}  // namespace sheepfold::store::rig
