#include "control/membership/consensus.h"

#include <gtest/gtest.h>

#include "sim/world/dice.h"

namespace sheepfold::membership {
namespace {

using sim::Dice;
using sim::Seed;

NodeId id_of(std::size_t voter) {
    return NodeId({0, voter + 1});
}

/// Voters, and the messages between them, which the test delivers as it likes.
class Assembly {
public:
    struct Letter {
        std::size_t from = 0;
        std::size_t to = 0;
        pb::Vote vote;
        /// How many messages between nodes led up to it, itself included.
        unsigned delays = 0;
    };
    struct Voter {
        std::optional<Consensus> consensus;
        Consensus::Ballot stored;
        Incarnation incarnation{1};
        std::optional<std::string> decision;
        unsigned decided_after = 0;
    };

    Assembly(std::size_t size, std::optional<unsigned> max_bad) : voters(size) {
        EpochRecord record{.parameters = {.max_bad = max_bad}, .tie_breaker = id_of(size - 1)};
        for (std::size_t i = 0; i < size; ++i) record.members.push_back({.id = id_of(i)});
        electorate_ = Electorate(record);
        for (std::size_t i = 0; i < size; ++i)
            voters[i].consensus.emplace(id_of(i), electorate_, Consensus::Ballot(), all());
    }

    void propose(std::size_t voter, const std::string& value) {
        deliver({.from = voter, .to = voter, .vote = Consensus::proposal(value)});
    }

    void deliver(const Letter& letter) {
        if (!voters[letter.to].consensus) return;
        voters[letter.to].consensus->receive(id_of(letter.from), letter.vote);
        collect(letter.to, letter.delays);
    }

    void deliver_all() {
        while (!mail.empty()) {
            for (const Letter& letter : std::exchange(mail, {})) deliver(letter);
        }
    }

    void crash(std::size_t voter) { voters[voter].consensus.reset(); }

    /// Without stable storage, it takes no further part.
    void restart(std::size_t voter) {
        crash(voter);
        voters[voter].incarnation = voters[voter].incarnation.next();
        voters[voter].decision.reset();
        if (!electorate_.remembers()) return;
        voters[voter].consensus.emplace(id_of(voter), electorate_, voters[voter].stored, all());
        collect(voter, 0);
    }

    /// What a detector says that makes no mistake.
    [[nodiscard]] Suspicions truth() const {
        Suspicions suspicions;
        for (std::size_t i = 0; i < voters.size(); ++i) {
            if (voters[i].consensus) suspicions.trusted[id_of(i)] = voters[i].incarnation;
            if (voters[i].incarnation > Incarnation(1)) suspicions.restarted.insert(id_of(i));
        }
        return suspicions;
    }

    void tick(std::size_t voter, Suspicions suspicions) {
        if (!voters[voter].consensus) return;
        suspicions.trusted[id_of(voter)] = voters[voter].incarnation;
        voters[voter].consensus->observe(std::move(suspicions));
        voters[voter].consensus->resend();
        collect(voter, 0);
    }

    /// Nothing fails any more. True if all that take part decide.
    bool settle() {
        for (int round = 0; round < 10; ++round) {
            for (std::size_t i = 0; i < voters.size(); ++i) tick(i, truth());
            deliver_all();
        }
        return std::ranges::all_of(voters, [](const Voter& v) { return !v.consensus || v.decision; });
    }

    std::vector<Voter> voters;
    std::vector<Letter> mail;
    std::size_t messages = 0;
    std::set<std::string> decisions;

private:
    [[nodiscard]] Suspicions all() const {
        Suspicions suspicions;
        for (std::size_t i = 0; i < voters.size(); ++i) suspicions.trusted[id_of(i)] = voters[i].incarnation;
        return suspicions;
    }

    void collect(std::size_t from, unsigned delays) {
        Voter& voter = voters[from];
        const Consensus::Effects effects = voter.consensus->take_effects();
        EXPECT_TRUE(electorate_.remembers() || !effects.persist);
        if (effects.persist) voter.stored = *effects.persist;
        if (effects.decided) {
            voter.decision = effects.decided;
            voter.decided_after = delays;
            decisions.insert(*effects.decided);
        }
        for (const auto& [id, vote] : effects.send) {
            const std::size_t to = id.value.low - 1;
            mail.push_back({.from = from, .to = to, .vote = vote, .delays = delays + (to == from ? 0 : 1)});
            ++messages;
        }
    }

    Electorate electorate_;
};

/// The parameter is `max_bad`, which selects the algorithm without stable storage.
class BothAlgorithms : public testing::TestWithParam<std::optional<unsigned>> {};

INSTANTIATE_TEST_SUITE_P(Consensus, BothAlgorithms, testing::Values(std::nullopt, 1U),
                         [](const auto& test) { return test.param ? "WithoutStorage" : "WithStorage"; });

TEST_P(BothAlgorithms, DecideInThreeDelaysAndAtMost4nMessages) {
    for (const std::size_t size : {3, 4, 5, 9, 32}) {
        Assembly assembly(size, GetParam());
        assembly.propose(0, "a");
        assembly.deliver_all();
        unsigned delays = 0;
        for (const auto& voter : assembly.voters) {
            EXPECT_EQ(voter.decision, "a");
            delays = std::max(delays, voter.decided_after);
        }
        EXPECT_EQ(delays, 3U);
        EXPECT_LE(assembly.messages, 4 * size);
    }
}

TEST_P(BothAlgorithms, KeepAValueThatAQuorumAcceptedBeforeItsCoordinatorDied) {
    Assembly assembly(5, GetParam());
    assembly.propose(0, "first");
    for (const auto& letter : std::exchange(assembly.mail, {})) {
        if (letter.to != 1) assembly.deliver(letter);
    }
    assembly.mail.clear();
    assembly.crash(0);
    assembly.propose(1, "second");
    EXPECT_TRUE(assembly.settle());
    EXPECT_EQ(assembly.decisions, std::set<std::string>{"first"});
}

/// Loses, repeats and reorders messages, restarts voters, and feeds them false suspicions.
void wreak_havoc(Assembly& assembly, Dice& dice, std::size_t restarts) {
    const std::size_t size = assembly.voters.size();
    const unsigned ticks_one_in = dice.between(3U, 30U);
    for (int step = 0; step < 300; ++step) {
        const std::size_t voter = dice.below(size);
        if (dice.one_in(15)) assembly.propose(voter, std::to_string(step));
        if (restarts > 0 && dice.one_in(40)) {
            --restarts;
            assembly.restart(voter);
        }
        if (dice.one_in(ticks_one_in)) {
            Suspicions suspicions = assembly.truth();
            if (dice.one_in(2)) suspicions.trusted.emplace(id_of(dice.below(size)), Incarnation(1));
            std::erase_if(suspicions.trusted, [&](const auto&) { return dice.one_in(3); });
            std::erase_if(suspicions.restarted, [&](const auto&) { return dice.one_in(3); });
            assembly.tick(voter, suspicions);
        }
        if (assembly.mail.empty()) continue;
        std::swap(dice.pick(assembly.mail), assembly.mail.back());
        const Assembly::Letter letter = assembly.mail.back();
        if (!dice.one_in(10)) assembly.mail.pop_back();
        // A decision that spreads would hide a second one.
        if (!dice.one_in(8) && letter.vote.kind() != pb::Vote::DECIDE) assembly.deliver(letter);
    }
}

TEST_P(BothAlgorithms, AgreeDespiteLostMessagesRestartsAndAWrongDetector) {
    unsigned decided_in_havoc = 0;
    for (std::uint64_t seed = 1; seed <= 1500; ++seed) {
        Dice dice{Seed(seed)};
        const std::size_t size = dice.between(2, 5);
        Assembly assembly(size, GetParam());
        wreak_havoc(assembly, dice, GetParam() ? size - *GetParam() - 1 : SIZE_MAX);
        decided_in_havoc += assembly.decisions.empty() ? 0 : 1;
        for (std::size_t voter = 0; voter < size; ++voter) assembly.propose(voter, "last");
        ASSERT_TRUE(assembly.settle()) << "seed " << seed;
        ASSERT_EQ(assembly.decisions.size(), 1U) << "seed " << seed;
    }
    EXPECT_GT(decided_in_havoc, 500U);
}

TEST(ConsensusWithStorage, LetsOnlyTheHalfWithTheTieBreakerDecide) {
    for (const std::size_t first_dead : {0, 2}) {
        Assembly assembly(4, std::nullopt);
        assembly.crash(first_dead);
        assembly.crash(first_dead + 1);
        assembly.propose(2 - first_dead, "a");
        EXPECT_EQ(assembly.settle(), first_dead == 0);
    }
}

TEST(ConsensusWithoutStorage, GoesOnWithTwoOfFiveOnceTheOthersHaveRestarted) {
    Assembly assembly(5, 1U);
    for (const std::size_t voter : {0, 1, 2}) assembly.crash(voter);
    assembly.propose(3, "a");
    EXPECT_FALSE(assembly.settle()) << "silent voters may still remember a decision";
    for (const std::size_t voter : {0, 1, 2}) assembly.restart(voter);
    EXPECT_TRUE(assembly.settle());
    EXPECT_EQ(assembly.decisions, std::set<std::string>{"a"});
}

}  // namespace
}  // namespace sheepfold::membership
