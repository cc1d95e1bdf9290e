// The simulator's own promises: it repeats itself, and its checks can fail.
#include "sim/checks/audit.h"
#include "sim/checks/copies.h"
#include "sim/checks/exposure.h"
#include "sim/checks/history.h"
#include "sim/checks/linearizability.h"
#include "sim/checks/memory.h"
#include "sim/random/final_reading.h"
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
        sound.push_back(take_inventory(machine).value());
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
    EXPECT_FALSE(check_space(spoiled([](Inventory& i) { i.catalog.layers = {}; })));
    EXPECT_FALSE(audit_empty(story.cluster));
    story.node(1).disk().data.flip_bit(0, 0);
    EXPECT_FALSE(audit(story.cluster));
    EXPECT_TRUE(audit(story.cluster, 1));
    EXPECT_FALSE(audit(story.cluster, 1, Mending::done));
    ASSERT_OK(check_all_copies(story.cluster));
    EXPECT_TRUE(audit(story.cluster, 0, Mending::done));
}

TEST(Checks, KnowWhatOnlyDestroyedStoresHad) {
    Story story;
    ASSERT_OK(story.begin(3, 2));
    ASSERT_OK(audit(story.cluster));
    std::vector<Inventory> all;
    all.reserve(story.cluster.machines.size());
    for (const Machine& machine : story.cluster.machines) all.push_back(take_inventory(machine).value());
    const auto records = records_on(story.node(0).disk());
    const Redundancy redundancy = all[0].catalog.redundancies.at(PoolId(2));
    std::set<bool> outcomes;
    for (std::size_t turn = 0; turn < all.size(); ++turn) {
        std::ranges::rotate(all, all.begin() + 1);
        const Exposure one_gone({all.data(), 2}, records, {all[2].node});
        const Exposure two_gone({all.data(), 1}, records, {all[1].node, all[2].node});
        for (const auto& [object, copy] : all[2].copies) {
            const bool survives = all[0].copies.contains(object);
            outcomes.insert(survives);
            EXPECT_FALSE(one_gone.lost_since(object, redundancy));
            EXPECT_EQ(two_gone.lost_since(object, redundancy).has_value(), !survives);
            EXPECT_EQ(two_gone.is_mendable(object, 0, copy.blocks[0].checksum, redundancy), survives);
        }
    }
    EXPECT_EQ(outcomes.size(), 2U);
}

TEST(Checks, FindLossesThatAreNotNamedOrOnlyNamed) {
    constexpr std::uint64_t kBlock = kBlocksPerObject;
    Story story;
    ASSERT_OK(story.begin(1, 1));
    ASSERT_OK(audit(story.cluster));
    EXPECT_TRUE(check_losses_named(story.cluster, {{Story::kVdi, {}}}));
    EXPECT_FALSE(check_losses_named(story.cluster, {{Story::kVdi, {kBlock}}}));
    const Inventory inventory = survey_disks(story.node(0), 2).value().front();
    for (const auto& [object, copy] : inventory.copies) {
        if (object.index == 1) story.node(0).disk().data.flip_bit(copy.spots.at(0).in_data_file.value(), 0);
    }
    ASSERT_OK(check_all_copies(story.cluster));
    EXPECT_FALSE(check_losses_named(story.cluster, {{Story::kVdi, {}}}));
    EXPECT_OK(check_losses_named(story.cluster, {{Story::kVdi, {kBlock}}}));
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
    for (int count = 0; count < 60; ++count) story.node(1).host.start(linger());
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

/// A ledger of calls on the first block of some images.
class Modelling : public testing::Test {
protected:
    Stamp overwrite(const char* vdi, Outcome outcome = Outcome::done) {
        Call& call = begin(ledger, vdi, true);
        ledger.end(call, outcome);
        return call.stamp;
    }
    void snapshot(const char* name, const char* vdi) {
        ledger.begin_snapshot(name, vdi);
        ledger.end_snapshot(name);
    }
    void reset(Ledger::Reset wanted, Outcome outcome) {
        ledger.end_reset(ledger.begin_reset(std::move(wanted)), outcome);
    }
    void rot(Stamp stamp, bool mendable) {
        ledger.note(Ledger::Rot{.stamps = {stamp, stamp}, .mendable = mendable});
    }

    [[nodiscard]] bool may_read(const char* image, Stamp stamp) const {
        Ledger longer = ledger;
        longer.end_read(begin(longer, image, false), stamped(stamp, 1).bytes());
        return longer.check().has_value();
    }
    [[nodiscard]] bool may_give_eio(const char* image, bool write = false, std::uint64_t pieces = 2) const {
        Ledger longer = ledger;
        longer.end_unreadable(begin(longer, image, write, pieces));
        return longer.check().has_value();
    }

    World world{Seed(1)};
    Ledger ledger{world};

private:
    static Call& begin(Ledger& in, const char* image, bool write, std::uint64_t pieces = 2) {
        Call call;
        call.vdi = image;
        call.write = write;
        call.pieces = pieces;
        return in.begin(call);
    }
};

TEST_F(Modelling, RotExcusesEioOnlyForTheBytesThatHaveNoGoodCopy) {
    const Stamp stamp = overwrite("a");
    overwrite("other");
    rot(stamp, true);
    EXPECT_FALSE(may_give_eio("a"));
    rot(stamp, false);
    EXPECT_TRUE(may_give_eio("a"));
    EXPECT_TRUE(may_read("a", stamp));
    EXPECT_FALSE(may_read("a", 0));
    EXPECT_FALSE(may_give_eio("other"));
    EXPECT_TRUE(may_give_eio("a", true, 1));
    EXPECT_FALSE(may_give_eio("a", true, 2));
    overwrite("a");
    EXPECT_FALSE(may_give_eio("a"));
}

TEST_F(Modelling, AnUnansweredWriteCostsARottenBlockOnlyOnceItIsFrozen) {
    rot(overwrite("a"), true);
    overwrite("a", Outcome::orphaned);
    EXPECT_FALSE(may_give_eio("a"));
    snapshot("a@1", "a");
    EXPECT_TRUE(may_give_eio("a@1"));
}

TEST_F(Modelling, AGapIsInheritedAndEndsWithAnOverwrite) {
    const Stamp older = overwrite("a");
    snapshot("a@1", "a");
    overwrite("a");
    const Position since = ledger.mark();
    for (const char* image : {"a", "a@1"}) ledger.note(Ledger::Gap{.image = image, .since = since});
    ledger.note(Ledger::Gap{.image = "other", .object = 1});
    snapshot("a@2", "a");
    ledger.note_clone("b", "a@2");
    for (const char* image : {"a", "a@2", "b"}) {
        EXPECT_TRUE(may_give_eio(image));
        EXPECT_FALSE(may_read(image, older));
    }
    overwrite("a");
    snapshot("a@3", "a");
    for (const char* image : {"a", "a@1", "a@3", "other"}) EXPECT_FALSE(may_give_eio(image)) << image;
    reset({.vdi = "a", .snapshot = "a@2"}, Outcome::done);
    EXPECT_TRUE(may_give_eio("a"));
}

TEST_F(Modelling, ARollbackReplacesWritesAndARestoreDoesNot) {
    const Stamp first = overwrite("a");
    snapshot("a@1", "a");
    const Stamp second = overwrite("a");
    const Stamp restored = overwrite("~2");
    snapshot("a@2", "~2");
    reset({.vdi = "a", .snapshot = "a@2", .base = "a@1"}, Outcome::failed);
    EXPECT_FALSE(may_read("a", restored));
    reset({.vdi = "a", .snapshot = "a@1"}, Outcome::done);
    EXPECT_TRUE(may_read("a", first));
    EXPECT_FALSE(may_read("a", second));
    reset({.vdi = "a", .snapshot = "a@2", .base = "a@1"}, Outcome::failed);
    EXPECT_TRUE(may_read("a", restored));
}

TEST_F(Modelling, AForcedRecoveryUndoesOnlyWhatCameAfterTheFork) {
    const Stamp replaced = overwrite("a");
    const Stamp kept = overwrite("a");
    snapshot("a@1", "a");
    const Position fork = ledger.mark();
    const Stamp doubtful = overwrite("a");
    reset({.since = fork}, Outcome::failed);
    EXPECT_TRUE(may_read("a", kept));
    EXPECT_TRUE(may_read("a", doubtful));
    EXPECT_FALSE(may_read("a", replaced));
    EXPECT_FALSE(may_read("a@1", doubtful));
    EXPECT_FALSE(may_read("new", doubtful));
}

}  // namespace
}  // namespace sheepfold::sim
