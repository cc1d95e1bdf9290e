#include <gtest/gtest.h>

#include "control/catalog/codec.h"
#include "control/catalog/replicator.h"
#include "control/catalog/whole.h"
#include "sim/big_catalog.h"
#include "sim/world/host.h"
#include "sim/world/table.h"

namespace sheepfold::catalog {
namespace {

CreateVdi new_vdi(std::string name) {
    return {.name = std::move(name), .size = kMiB};
}

/// Three replicators on links that lose, repeat and reorder.
class Replication : public testing::TestWithParam<Level> {
protected:
    struct Peer {
        Replicator replicator;
        std::map<std::string, std::string> rows;
        std::optional<Result<>> outcome;
    };
    struct Letter {
        NodeId from;
        NodeId to;
        pb::CatalogMessage message;
    };

    Replication() {
        for (std::uint64_t i = 0; i < 3; ++i) {
            record.members.push_back({.id = NodeId({1, i}), .incarnation = Incarnation(1)});
            peers.push_back({.replicator = Replicator(record.members.back(), {})});
        }
        begin_epoch(Catalog::format(1, 1, GetParam()).value());
    }

    void begin_epoch(Catalog catalog) {
        record.number = record.number.next();
        catalog.position = {.epoch = record.number};
        mail.clear();
        for (Peer& peer : peers) {
            peer.replicator.install(catalog, GetParam());
            peer.replicator.resume(record);
        }
        collect();
    }

    static Catalog stored(const Peer& peer) {
        sim::World world(sim::Seed(1));
        sim::Drive drive{.world = world};
        sim::SimTable table(drive);
        table.rows() = peer.rows;
        sim::Host host(world, "look");
        return *host.finish(Archive::load(table)).value().value().held;
    }

    void collect() {
        for (std::uint64_t i = 0; i < peers.size(); ++i) {
            Replicator::Effects effects = peers[i].replicator.take_effects();
            apply_to(peers[i].rows, std::move(effects.persist));
            for (auto& [to, message] : effects.send) mail.push_back({NodeId({1, i}), to, std::move(message)});
            if (effects.outcome) peers[i].outcome = effects.outcome;
        }
    }

    void step() {
        if (mail.empty() || dice.one_in(30)) dice.pick(peers).replicator.resend();
        if (!mail.empty()) {
            std::swap(dice.pick(mail), mail.back());
            const Letter letter = mail.back();
            if (!dice.one_in(8)) mail.pop_back();
            if (!dice.one_in(8)) peers[letter.to.value.low].replicator.receive(letter.from, letter.message);
        }
        collect();
        const auto members = std::span(peers).first(record.members.size());
        for (const Peer& one : members) {
            for (const Peer& other : members) {
                ASSERT_LE(one.replicator.committed()->position, other.replicator.held().position);
            }
        }
    }

    void ask(Peer& peer, Action action) {
        peer.outcome.reset();
        peer.replicator.request(std::move(action));
    }

    Result<> answer(const Peer& peer) {
        for (int steps = 0; !peer.outcome && steps < 10'000; ++steps) step();
        return peer.outcome.value();
    }

    sim::Dice dice{sim::Seed(1)};
    EpochRecord record;
    std::vector<Peer> peers;
    std::vector<Letter> mail;
};

TEST_P(Replication, AppliesEachRequestOnceAcrossViewChanges) {
    for (unsigned round = 0; round < 150; ++round) {
        const std::string name = "vdi";
        for (Peer& peer : peers) ask(peer, round % 2 == 0 ? Action(new_vdi(name)) : Action(DeleteVdi{name}));
        for (int steps = dice.below(30); steps > 0; --steps) step();
        if (dice.one_in(2)) {
            // Any one member's catalog has every committed change, and perhaps a tail.
            std::swap(record.members.front(), dice.pick(record.members));
            begin_epoch(stored(dice.pick(peers)));
        }
        ASSERT_EQ(std::ranges::count_if(peers, [&](const Peer& peer) { return answer(peer).has_value(); }),
                  1);
        for (const Peer& peer : peers) ASSERT_EQ(stored(peer).vdis.size(), 1 - round % 2);
    }
    EXPECT_EQ(stored(peers[0]).next_id, 76U);
}

TEST_P(Replication, ReloadsWhatItHeldAfterItsRingOfRowsWraps) {
    for (std::uint64_t value = 1; value <= 1100; ++value) {
        ask(peers[1], Set{.key = "leave-grace", .value = value});
        ASSERT_TRUE(answer(peers[1]));
        if (value % 1024 > 2 && value % 1024 < 1022) continue;
        for (const Peer& peer : peers) ASSERT_EQ(stored(peer).get(kLeaveGrace), value);
    }
    EXPECT_EQ(encode_whole(stored(peers[2])), encode_whole(peers[0].replicator.held()));
    EXPECT_LE(peers[2].rows.size(), 1024U);
}

TEST_P(Replication, DropsATailThatTheNextEpochLacks) {
    ask(peers[0], new_vdi("alone"));
    collect();
    peers[0].replicator.receive(mail.front().from, mail.front().message);
    collect();
    ASSERT_TRUE(stored(peers[0]).find("alone"));
    EXPECT_FALSE(peers[0].replicator.committed()->find("alone"));
    peers[0].replicator.withdraw();
    begin_epoch(stored(peers[1]));
    EXPECT_FALSE(stored(peers[0]).find("alone"));
}

INSTANTIATE_TEST_SUITE_P(Levels, Replication, testing::Values(kLevel1, kLevel2));

/// Peer 0 serves alone, and peer 2 fetches from it.
class CatchingUp : public Replication {
protected:
    CatchingUp() {
        Catalog large = peers[0].replicator.held();
        sim::grow(large, 40'000);
        begin_epoch(large);
        record.members.resize(1);
        peers[0].replicator.flush();
        peers[0].replicator.resume(record);
    }

    void change(Action action) {
        ask(peers[0], std::move(action));
        collect();
        ASSERT_TRUE(answer(peers[0]));
    }

    /// Returns the bytes that it took.
    std::size_t fetch_a_part() {
        Replicator& behind = peers[2].replicator;
        const pb::CatalogPart part = peers[0].replicator.answer(behind.wish());
        EXPECT_TRUE(behind.awaits(part));
        if (part.header().empty()) {
            behind.take_piece(part);
        } else {
            behind.take_last_part(part, [](const Catalog&) { return true; });
        }
        collect();
        return part.ByteSizeLong();
    }

    [[nodiscard]] bool has_caught_up() const {
        return encode_header(peers[2].replicator.held()) == encode_header(peers[0].replicator.held());
    }
};

TEST_P(CatchingUp, CostsWhatHasChanged) {
    change(new_vdi("new"));
    change(SetAttribute{.name = "new", .key = "k", .value = "v"});
    change(DeleteVdi{"vdi-7@3"});
    EXPECT_LT(fetch_a_part(), kKiB);
    EXPECT_TRUE(has_caught_up());
    EXPECT_EQ(encode_whole(stored(peers[2])), encode_whole(peers[0].replicator.held()));
}

TEST_P(CatchingUp, TakesASnapshotInPiecesOfACatalogThatKeepsChanging) {
    peers[2].replicator.install(Catalog::format(1, 1).value(), kLevel2);
    collect();
    change(new_vdi("again"));
    unsigned parts = 0;
    for (; !has_caught_up(); ++parts) {
        ASSERT_LT(parts, 20U);
        // Until the last part, a crash leaves the old catalog.
        ASSERT_TRUE(stored(peers[2]).vdis.empty());
        change(DeleteVdi{"again"});
        change(new_vdi("again"));
        change(SetAttribute{.name = "again", .key = "k", .value = std::to_string(parts)});
        change(DeleteVdi{fmt::format("vdi-{}", parts)});
        change(DeleteVdi{fmt::format("vdi-{}@29", 1200 - parts)});
        EXPECT_LT(fetch_a_part(), 3 * kMiB / 2);
    }
    EXPECT_GT(parts, 3U);
    EXPECT_EQ(encode_whole(stored(peers[2])), encode_whole(peers[0].replicator.held()));
    EXPECT_LT(peers[2].rows.size(), 2 * 40'000 + 10U);
}

TEST_P(CatchingUp, RefusesRowsThatDoNotMatchTheirHeader) {
    change(new_vdi("new"));
    pb::CatalogPart part = peers[0].replicator.answer(peers[2].replicator.wish());
    part.mutable_rows()->RemoveLast();
    peers[2].replicator.take_last_part(part, [](const Catalog&) { return true; });
    EXPECT_FALSE(peers[2].replicator.held().find("new"));
    EXPECT_TRUE(peers[2].replicator.wish().from_scratch());
}

INSTANTIATE_TEST_SUITE_P(ByRows, CatchingUp, testing::Values(kLevel2));

}  // namespace
}  // namespace sheepfold::catalog
