// Erasure coding: the change of generations, degraded reads, rebuilding and loss.

#include "coding/generation.h"
#include "protocol/data_messages.h"
#include "sim/checks/audit.h"
#include "sim/checks/fragments.h"
#include "sim/random/final_reading.h"
#include "sim/scenarios/coded_site.h"

namespace sheepfold::sim {
namespace {

using wire::Method;

class Coding : public CodedSite {
protected:
    /// With a header in each of its 24 fragments.
    static constexpr std::uint64_t kAtFourAndTwo = kPatternBytes * 3 / 2 + kCodedObjects * 6 * kBlockBytes;

    std::shared_ptr<unsigned> hold_fragments_to(std::size_t number) {
        return hold([this, number](const Frame& frame) {
            return frame.header.method == Method::put_fragment && frame.header.data_bytes > 0 &&
                   is(frame.to, number);
        });
    }
    void urge() { ASSERT_OK(cluster.admin.encode(cluster.address(desk), kCoded)); }
};

TEST_F(Coding, TakesHalfOfThreeCopiesAndReadsWithAnyTwoNodesGone) {
    ASSERT_OK(begin_coded(6, 4, 2));
    EXPECT_EQ(stored_bytes(), kAtFourAndTwo);
    for (std::size_t first = 0; first < 6; ++first) {
        for (std::size_t second = 0; second < first; ++second) {
            node(first).crash();
            node(second).crash(Crash::power_cut);
            ASSERT_TRUE(reads_pattern(100)) << first << ' ' << second;
            node(first).start();
            node(second).start();
            ASSERT_OK(cluster.await_calm());
        }
    }
    EXPECT_OK(audit(cluster));
}

TEST_F(Coding, WaitsWithTooFewFragmentsAndSaysForWhom) {
    ASSERT_OK(begin_coded(6, 4, 2));
    for (const std::size_t number : {0, 1, 2}) node(number).crash();
    ASSERT_OK(cluster.poll(
        [this] {
            return status(desk).contains("waiting for") ? Result<>() : fail(Code::retry, "{}", status(desk));
        },
        30s));
    std::vector<Pending<Stamp>> reads;
    reads.reserve(kCodedObjects * kStretches);
    Client reader = open(kCoded);
    for (std::uint64_t number = 0; number < kCodedObjects * kStretches; ++number)
        reads.push_back(reader.begin_read(stretch(number)));
    pass(10s);
    EXPECT_TRUE(std::ranges::any_of(reads, [](const auto& one) { return !one->has_value(); }));
    for (const std::size_t number : {0, 1, 2}) node(number).start();
    for (std::uint64_t number = 0; number < reads.size(); ++number)
        EXPECT_EQ(reader.await(reads[number]).value_or(0), 100 + number);
}

TEST_F(Coding, LosesJustTheBlocksOfTheFragmentsThatAreGoneAndNamesThem) {
    ASSERT_OK(begin_coded(7, 4, 1));
    // One after the other, with the copies made anew in between, so that only fragments are lost.
    ASSERT_OK(set(kRecoveryEnabled, 0));
    for (const std::size_t number : {0, 1}) {
        node(number).crash();
        ASSERT_OK(give_up(number));
        ASSERT_TRUE(comes_to_members(desk, number == 0 ? "1234567" : "234567"));
        for (std::uint64_t index = 0; index < kCodedObjects; ++index)
            ASSERT_OK(open(kCoded).write(block(index, 1000), 1));
    }
    ASSERT_OK(set(kRecoveryEnabled, 1));
    ASSERT_OK(cluster.await_calm());

    std::uint64_t lost = 0;
    for (std::uint64_t number = 0; number < kCodedObjects * kStretches; ++number) {
        const Stamp found = read(kCoded, stretch(number));
        EXPECT_TRUE(found == kEio || found == 100 + number) << number << ' ' << found;
        lost += found == kEio ? kStretchBlocks : 0;
    }
    EXPECT_GT(lost, 0U);
    EXPECT_LE(lost, kCodedObjects * kStretches * kStretchBlocks / 2);
    const std::vector<std::string> named = lost_ranges();
    std::uint64_t blocks_named = 0;
    for (const std::string& range : named) blocks_named += std::stoull(range.substr(range.find('+') + 1));
    EXPECT_EQ(blocks_named, lost);

    // Encoding anew keeps them lost, and an overwrite ends that.
    ASSERT_OK(alter({.data = 2, .parity = 1}));
    ASSERT_OK(cluster.encode_all());
    EXPECT_EQ(lost_ranges(), named);
    ASSERT_OK(write_pattern(200));
    EXPECT_TRUE(reads_pattern(200));
    EXPECT_TRUE(lost_ranges().empty());
}

TEST_F(Coding, RebuildsWhatTwoLostNodesHadAndThenSurvivesTwoMore) {
    ASSERT_OK(begin_coded(8, 4, 2));
    for (const std::size_t number : {0, 1}) node(number).crash();
    for (const std::size_t number : {0, 1}) ASSERT_OK(give_up(number));
    ASSERT_OK(audit(cluster));
    EXPECT_EQ(stored_bytes(), kAtFourAndTwo);
    for (const std::size_t number : {2, 3}) node(number).crash();
    EXPECT_TRUE(reads_pattern(100));
}

TEST_F(Coding, SurvivesTwoLossesWhileFragmentsMoveOffADrainedNode) {
    ASSERT_OK(begin_coded(7, 4, 2));
    ASSERT_OK(set(kRecoveryRate, 64 * kKiB));
    ASSERT_OK(drain(0));
    pass(2s);
    for (const std::size_t number : {1, 2}) node(number).crash();
    EXPECT_TRUE(reads_pattern(100));
    for (const std::size_t number : {1, 2}) node(number).start();
    ASSERT_OK(set(kRecoveryRate, 0));
    ASSERT_OK(audit(cluster));
    EXPECT_EQ(inventory(0).used_bytes, 0U);
    EXPECT_TRUE(reads_pattern(100));
}

TEST_F(Coding, AGuestNeitherWaitsForParityNorIsOverwrittenByIt) {
    ASSERT_OK(begin_coded(6, 4, 2));
    ASSERT_OK(write_pattern(200));
    for (std::size_t number = 0; number < 6; ++number) node(number).disk().data.slow_writes_by(300ms);
    const auto sent = count_fragments();
    urge();
    ASSERT_TRUE(until([&] { return *sent > 0; }));
    const Duration began = cluster.world.now();
    for (std::uint64_t index = 0; index < kCodedObjects; ++index)
        ASSERT_OK(open(kCoded).write(block(index), 7));
    EXPECT_LT(cluster.world.now() - began, 200ms);
    ASSERT_OK(audit(cluster));
    for (std::uint64_t index = 0; index < kCodedObjects; ++index) {
        EXPECT_EQ(read(kCoded, block(index)), 7U);
        EXPECT_EQ(read(kCoded, block(index, 1)), 200 + index * kStretches);
    }
}

TEST_F(Coding, AGenerationThatIsCutShortLeavesTheOldOneAndTheCopies) {
    ASSERT_OK(begin_coded(6, 4, 2));
    for (std::uint64_t index = 0; index < kCodedObjects; ++index)
        ASSERT_OK(open(kCoded).write(stretch(index * kStretches), 100 + index * kStretches));
    const auto held = hold([this](const Frame& frame) {
        return frame.header.method == Method::put_fragment && frame.header.data_bytes > 0 &&
               (is(frame.to, 0) || is(frame.to, 1) || is(frame.to, 2));
    });
    urge();
    ASSERT_TRUE(until([&] { return *held >= 3; }));
    pass(100ms);
    for (const std::size_t number : {0, 1, 2})
        cluster.fabric.reset_connections(node(desk).host, node(number).host);
    pass(100ms);
    for (Machine& machine : cluster.machines) machine.crash(Crash::power_cut);
    release();
    for (std::size_t number = 2; number <= desk; ++number) node(number).start();
    EXPECT_TRUE(reads_pattern(100));
    for (const std::size_t number : {0, 1}) node(number).start();
    EXPECT_OK(audit(cluster));
    EXPECT_EQ(stored_bytes(), kAtFourAndTwo);
    EXPECT_TRUE(reads_pattern(100));
}

TEST_F(Coding, AFragmentThatIsRefusedKeepsTheGenerationFromCounting) {
    ASSERT_OK(begin_site(6));
    ASSERT_OK(create({.data = 4, .parity = 2}));
    ASSERT_OK(write_pattern(100));
    const auto held = hold_fragments_to(0);
    urge();
    ASSERT_TRUE(until([&] { return *held > 0; }));
    cluster.fabric.reset_connections(node(desk).host, node(0).host);
    release();
    EXPECT_OK(audit(cluster));
    EXPECT_TRUE(reads_pattern(100));
}

TEST_F(Coding, AGenerationThatTwoHoldersHaveLostToDamageIsRebuilt) {
    ASSERT_OK(begin_site(6));
    ASSERT_OK(create({.data = 4, .parity = 2}));
    ASSERT_OK(write_pattern(100));
    ASSERT_OK(cluster.await_calm());
    std::array<Disk, 2> earlier{Disk(cluster.world), Disk(cluster.world)};
    for (const std::size_t number : {0, 1}) earlier.at(number).copy_from(node(number).disk());
    ASSERT_OK(cluster.encode_all());
    for (Machine& machine : cluster.machines) machine.crash(Crash::power_cut);
    for (const std::size_t number : {0, 1}) {
        earlier.at(number).epochs.rows() = node(number).disk().epochs.rows();
        node(number).disk().copy_from(earlier.at(number));
    }
    for (Machine& machine : cluster.machines) machine.start();
    ASSERT_OK(audit(cluster));
    for (const std::size_t number : {2, 3}) node(number).crash();
    EXPECT_TRUE(reads_pattern(100));
}

TEST_F(Coding, ASnapshotAtRestOutlastsTheOnlyHolderThatItsMapHadForAWhile) {
    ASSERT_OK(begin_coded(3, 2, 1));
    ASSERT_OK(snapshot(kCoded, "old"));
    ASSERT_OK(cluster.await_calm());
    const Inventory any = inventory(0);
    const ObjectId map = any.catalog.layers.at(any.catalog.find("coded@old").value()->layer).object(0, 24);
    std::vector<std::size_t> holders{0, 1, 2};
    std::erase_if(holders, [&](std::size_t number) { return !inventory(number).copies.contains(map); });
    ASSERT_EQ(holders.size(), 2U);

    node(holders[0]).crash();
    ASSERT_TRUE(reads_pattern(100, "coded@old"));
    node(holders[1]).crash();
    ASSERT_TRUE(until([&] { return members(desk).size() == 2; }));
    node(holders[0]).start();
    ASSERT_OK(give_up(holders[1]));
    EXPECT_TRUE(reads_pattern(100, "coded@old"));
}

TEST_F(Coding, TheEncoderLeavesAVdiToAGatewayThatIsOutForAWhile) {
    ASSERT_OK(begin_site(3));
    ASSERT_OK(create({.data = 2, .parity = 1}));
    ASSERT_OK(set(kEncodeDelay, 10));
    ASSERT_OK(set(kLeaveGrace, 60));
    Client guest = open(kCoded);
    const auto sent = count_fragments();
    ASSERT_OK(guest.write(stretch(0), 1));
    cluster.isolate(desk);
    const Pending<> parked = guest.begin_write(stretch(1), 2);
    pass(30s);
    cluster.heal();
    EXPECT_OK(guest.await(parked));
    EXPECT_EQ(guest.read(stretch(1)).value_or(0), 2U);

    ASSERT_EQ(*sent, 0U);
    node(desk).crash();
    EXPECT_TRUE(cluster.world.run_until([&] { return *sent > 0; }, 120s));
}

TEST_F(Coding, AMergeThatLacksAZoneSaysSoAndGoesOnOnceItIsBack) {
    ASSERT_OK(begin_coded(3, 2, 1));
    ASSERT_OK(snapshot(kCoded, "old"));
    ASSERT_OK(write_pattern(200));
    node(2).crash();
    ASSERT_TRUE(comes_to_members(desk, "013"));
    ASSERT_OK(remove("coded@old"));
    pass(5s);
    EXPECT_EQ(usage(desk).stuck().at(0).reason(), "too few zones are present for the code 2:1");
    node(2).start();
    ASSERT_OK(audit(cluster));
    EXPECT_EQ(stored_bytes(), kPatternBytes * 3 / 2 + kCodedObjects * 3 * kBlockBytes);
    EXPECT_TRUE(reads_pattern(200));
}

TEST_F(Coding, AReaderThatKnowsAnOldGenerationIsNotGivenALaterOneInItsSlot) {
    ASSERT_OK(begin_coded(6, 4, 2));
    Client reader = open(kCoded);
    EXPECT_EQ(reader.read(stretch(7)).value_or(0), 107U);
    // Each trim moves the rest to other rows.
    for (const std::uint64_t number : {0, 1}) {
        ASSERT_OK(reader.write(stretch(number), 0));
        ASSERT_OK(cluster.encode_all());
    }
    for (const std::uint64_t number : {2, 3, 7})
        EXPECT_EQ(reader.read(stretch(number)).value_or(0), 100 + number);
    ASSERT_OK(reader.write(stretch(7), 9));
    EXPECT_EQ(reader.read(stretch(7)).value_or(0), 9U);
}

TEST_F(Coding, DecodesAndMendsRottenFragments) {
    ASSERT_OK(begin_coded(6, 4, 2));
    ASSERT_OK(cluster.await_calm());
    for (const std::size_t number : {0, 1}) rot_all(number);
    EXPECT_TRUE(reads_pattern(100));
    ASSERT_OK(check_all_copies(cluster));
    EXPECT_OK(audit(cluster, 0, Mending::done));
    EXPECT_GT(usage(0).mended_blocks(), 0U);
    for (const std::size_t number : {2, 3}) node(number).crash();
    EXPECT_TRUE(reads_pattern(100));
}

TEST_F(Coding, ASparseObjectNeverCostsMoreThanItsCopies) {
    ASSERT_OK(begin_coded(6, 4, 2));
    for (std::uint64_t index = 0; index < kCodedObjects; ++index)
        ASSERT_OK(open(kCoded).write({.first = block(index, 2).first, .count = 1022}, 0));
    ASSERT_OK(open(kCoded).write(block(9), 5));
    ASSERT_OK(audit(cluster));
    EXPECT_EQ(stored_bytes(), (2 * kCodedObjects + 1) * 3 * kBlockBytes);
    EXPECT_EQ(read(kCoded, block(1, 1)), 100 + kStretches);
    EXPECT_EQ(read(kCoded, block(1, 2)), 0U);
}

TEST_F(Coding, EncodesAFullObjectByItselfAndNotAgainForOneHotBlock) {
    ASSERT_OK(begin_site(6));
    ASSERT_OK(create({.data = 4, .parity = 2}));
    const auto sent = count_fragments();
    Client guest = open(kCoded);
    ASSERT_OK(guest.write(object(0), 1));
    for (Stamp stamp = 2; stamp < 40; ++stamp) {
        if (stamp == 30) {
            ASSERT_OK(set(kEncodeDelay, 0));
        }
        ASSERT_OK(guest.write(block(0, 5), stamp));
        pass(1s);
    }
    EXPECT_EQ(*sent, 6U);
    EXPECT_EQ(stored_bytes(), (257 * 6 + 3) * kBlockBytes);
    EXPECT_EQ(read(kCoded, block(0, 5)), 39U);
}

TEST_F(Coding, FreesSpaceOnAClusterThatIsFullForGuests) {
    ASSERT_OK(begin_site(3));
    ASSERT_OK(create({.data = 2, .parity = 1}));
    Client guest = open(kCoded);
    std::uint64_t objects = 0;
    while (guest.write(object(objects), 1 + objects)) ++objects;
    const std::uint64_t before = stored_bytes();
    ASSERT_OK(cluster.encode_all());
    EXPECT_LT(stored_bytes(), before * 76 / 100);
    EXPECT_OK(guest.write(object(objects), 1 + objects));
    for (std::uint64_t index = 0; index <= objects; ++index)
        EXPECT_EQ(read(kCoded, object(index)), 1 + index);
}

TEST_F(Coding, ConvertsBothWaysAndMergesAndFlattens) {
    ASSERT_OK(begin_site(6));
    ASSERT_OK(create({}));
    ASSERT_OK(write_pattern(100));
    ASSERT_OK(snapshot(kCoded, "old"));
    ASSERT_OK(write_pattern(200));
    ASSERT_OK(alter({.data = 4, .parity = 2}));
    ASSERT_OK(audit(cluster));
    EXPECT_EQ(stored_bytes(), 2 * kAtFourAndTwo);

    ASSERT_OK(clone("coded@old", "twin"));
    ASSERT_OK(flatten("twin"));
    ASSERT_OK(audit(cluster));
    EXPECT_EQ(stored_bytes(), 3 * kAtFourAndTwo);
    EXPECT_TRUE(reads_pattern(100, "twin"));
    ASSERT_OK(remove("twin"));
    ASSERT_OK(remove("coded@old"));
    ASSERT_OK(audit(cluster));
    EXPECT_EQ(stored_bytes(), kAtFourAndTwo);

    ASSERT_OK(alter({}, 2));
    ASSERT_OK(audit(cluster));
    EXPECT_EQ(stored_bytes(), 2 * kPatternBytes);
    EXPECT_TRUE(reads_pattern(200));
}

TEST_F(Coding, RefusesWhatWouldLeaveTooFewZonesAndWaitsForOneThatIsAway) {
    ASSERT_OK(begin_coded(6, 4, 2));
    EXPECT_TRUE(alter({.data = 5, .parity = 2})
                    .error()
                    .message.contains("5:2 needs 7 zones, one for each fragment, and the cluster has 6"));
    EXPECT_TRUE(drain(0).error().message.contains("5 for the code 4:2"));
    node(0).crash();
    ASSERT_OK(write_pattern(200));
    const auto state = cluster.admin.encode(cluster.address(desk), kCoded);
    EXPECT_EQ(state.value().blocked(), kCodedObjects);
    node(0).start();
    ASSERT_OK(audit(cluster));
    EXPECT_EQ(stored_bytes(), kAtFourAndTwo);
    EXPECT_TRUE(reads_pattern(200));
}

TEST_F(Coding, AFragmentWithChecksumsAndNoDataIsRefused) {
    ASSERT_OK(begin_coded(3, 2, 1));
    ASSERT_OK(cluster.await_calm());
    const Write write{.object = inventory(0).copies.rbegin()->first,
                      .range = {.count = 1},
                      .makes = coding::vacancy_after({.epoch = epoch(0), .sequence = 1000}),
                      .checksums = {1},
                      .filler = Write::Filler::coded};
    const wire::Message message = protocol::encode(protocol::WriteOrder{.epoch = epoch(0), .write = write});
    EXPECT_EQ(cluster.admin.call(cluster.address(0), Method::put_fragment, message.head).error().message,
              "malformed fragment");
    EXPECT_TRUE(reads_pattern(100));
}

TEST_F(Coding, TheCheckOfFragmentsCanFail) {
    ASSERT_OK(begin_coded(3, 2, 1));
    ASSERT_OK(cluster.await_calm());
    std::vector all{inventory(0), inventory(1), inventory(2)};
    EXPECT_OK(check_fragments(all, false));
    all[0].copies.erase(std::prev(all[0].copies.end()));
    EXPECT_FALSE(check_fragments(all, false));
}

}  // namespace
}  // namespace sheepfold::sim
