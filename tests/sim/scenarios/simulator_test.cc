// The simulator's own promises: it repeats itself, and its checks can fail.
#include "sim/checks/audit.h"
#include "sim/checks/copies.h"
#include "sim/checks/history.h"
#include "sim/checks/linearizability.h"
#include "sim/checks/memory.h"
#include "sim/random/ledger.h"
#include "sim/random/trial.h"
#include "sim/scenarios/story.h"

namespace sheepfold::sim {
namespace {

using Outcome = Access::Outcome;

TEST(Simulator, RepeatsARunByteForByteWithOrWithoutATrace) {
    for (std::uint64_t seed = 1; seed <= 5; ++seed) {
        std::array<std::string, 2> traces;
        Tally traced;
        for (std::string& trace : traces) {
            traced = run_trial(Seed(seed), [&](std::string_view line) { trace += line; }).value_or(Tally());
        }
        EXPECT_GT(traces[0].size(), 10'000U);
        EXPECT_TRUE(traces[0] == traces[1]) << seed;
        EXPECT_EQ(run_trial(Seed(seed), nullptr).value().time, traced.time);
    }
}

Access write(Stamp stamp, std::uint64_t begin, std::uint64_t end, Outcome outcome = Outcome::done) {
    return {.write = true, .stamp = stamp, .begin = begin, .end = end, .outcome = outcome};
}

Access read(Stamp stamp, std::uint64_t begin) {
    return {.stamp = stamp, .begin = begin, .end = begin + 1};
}

TEST(Checks, FindStaleFlippingAndInventedReads) {
    EXPECT_TRUE(check_linearizable({write(1, 1, 10), read(0, 2), read(1, 4)}));
    EXPECT_FALSE(check_linearizable({write(1, 1, 10), read(1, 2), read(0, 4)}));
    EXPECT_FALSE(check_linearizable({write(1, 1, 2), read(0, 3)}));
    EXPECT_FALSE(check_linearizable({read(1, 1), write(1, 3, 4)}));
    EXPECT_TRUE(check_linearizable({write(1, 1, 2), write(0, 3, 4), read(0, 5)}));
    EXPECT_TRUE(check_linearizable({write(1, 1, 4), write(2, 2, 3), read(1, 5)}));
    EXPECT_FALSE(check_linearizable({write(1, 1, 4), write(2, 2, 3), read(1, 5), read(2, 7)}));
}

TEST(Checks, LetAnUnansweredWriteStrikeOnlyForALimitedTime) {
    for (const Outcome outcome : {Outcome::abandoned, Outcome::orphaned}) {
        EXPECT_TRUE(check_linearizable({write(1, 1, 2, outcome), read(0, 3)}));
        EXPECT_TRUE(check_linearizable({write(1, 1, 2, outcome), read(1, 3)}));
        EXPECT_FALSE(check_linearizable({write(1, 1, 2, outcome), write(2, 3, 4), read(1, 5)}));
        EXPECT_EQ(check_linearizable({write(1, 1, 2, outcome), read(0, 3), read(1, 5)}).has_value(),
                  outcome == Outcome::abandoned);
    }
}

TEST(Checks, FindTwoHistories) {
    std::array<Story, 2> stories;
    HistoryCheck history;
    ASSERT_OK(stories[0].begin(1, 1));
    ASSERT_OK(stories[1].begin(2, 1));
    EXPECT_TRUE(history.look_at(stories[0].node(0).disk()));
    EXPECT_FALSE(history.look_at(stories[1].node(0).disk()));
}

TEST(Checks, FindCopiesThatDifferAndSpaceThatLeaks) {
    Story story;
    ASSERT_OK(story.begin(2, 2));
    ASSERT_OK(audit(story.cluster));
    std::vector<Inventory> sound;
    sound.reserve(story.cluster.machines.size());
    for (const Machine& machine : story.cluster.machines) {
        sound.push_back(take_inventory(machine.disk(), machine.config.capacity).value());
    }
    const auto spoiled = [&](void (*spoil)(Inventory&)) {
        std::vector<Inventory> members = sound;
        spoil(members[1]);
        return members;
    };
    EXPECT_FALSE(check_copies(spoiled([](Inventory& i) { i.copies.erase(i.copies.begin()); }), 0));
    EXPECT_FALSE(
        check_copies(spoiled([](Inventory& i) { ++i.copies.begin()->second.blocks[0].checksum; }), 0));
    EXPECT_FALSE(check_space(spoiled([](Inventory& i) { i.used_bytes += kBlockBytes; })));
    EXPECT_FALSE(check_space(spoiled([](Inventory& i) { i.catalog.layers.clear(); })));
    EXPECT_FALSE(audit_empty(story.cluster));
    story.node(1).disk().data.flip_bit(0, 0);
    EXPECT_FALSE(audit(story.cluster));
}

Task<> linger() {
    co_await sleep_for(1h);
}

TEST(Checks, FindTasksAndBuffersThatPileUp) {
    Story story;
    ASSERT_OK(story.begin(2, 2));
    ASSERT_OK(check_memory(story.cluster, Load::none));
    {
        const Buffer kept(8 * kMiB);
        EXPECT_FALSE(check_memory(story.cluster, Load::none));
    }
    for (int count = 0; count < 40; ++count) story.node(1).host.start(linger());
    EXPECT_FALSE(check_memory(story.cluster, Load::none));
}

/// Whether this passes: a write, a snapshot, and then reads of the snapshot and of a clone that find the
/// write or, where `has_write` says otherwise, zeros.
bool snapshot_and_clone_pass(std::array<bool, 3> has_write) {
    World world(Seed(1));
    Ledger ledger(world);
    const auto begin = [&](const char* vdi, bool write) -> Call& {
        Call call;
        call.vdi = vdi;
        call.write = write;
        call.pieces = 1;
        return ledger.begin(call);
    };
    Call& written = begin("a", true);
    ledger.end(written, Outcome::done);
    ledger.begin_snapshot("a@1", "a");
    ledger.end_snapshot("a@1");
    ledger.note_clone("b", "a@1");
    for (std::size_t i = 0; const char* vdi : {"a@1", "a@1", "b"})
        ledger.end_read(begin(vdi, false), stamped(has_write.at(i++) ? written.stamp : 0, 1).bytes());
    return ledger.check().has_value();
}

TEST(Checks, FindSnapshotsThatAreStaleOrChangeAndClonesThatDiffer) {
    EXPECT_TRUE(snapshot_and_clone_pass({true, true, true}));
    EXPECT_FALSE(snapshot_and_clone_pass({false, false, false}));
    EXPECT_FALSE(snapshot_and_clone_pass({true, false, true}));
    EXPECT_FALSE(snapshot_and_clone_pass({true, true, false}));
}

}  // namespace
}  // namespace sheepfold::sim
