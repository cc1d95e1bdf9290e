#include <gtest/gtest.h>

#include "catalog/codec.h"
#include "catalog/replicator.h"
#include "sheepfold/base/limits.h"
#include "sim/world/dice.h"

namespace sheepfold::catalog {
namespace {

Code refusal(Catalog& catalog, Action action) {
    const std::string before = encode(catalog);
    const Result<> applied = catalog.apply({.action = std::move(action)});
    if (applied) return {};
    EXPECT_EQ(encode(catalog), before);
    return applied.error().code;
}

constexpr Code kApplied{};

CreateVdi create(std::string name) {
    return {.name = std::move(name), .size = kMiB};
}

TEST(Catalog, RefusesBadVdisAndChangesNothing) {
    Catalog catalog = Catalog::format(3, 2).value();
    for (const std::string& name : {std::string(), std::string("a@b"), std::string("a\n"),
                                    std::string("\xff"), std::string(kMaxNameBytes + 1, 'x')}) {
        EXPECT_EQ(refusal(catalog, create(name)), Code::invalid) << name;
    }
    EXPECT_EQ(refusal(catalog, CreateVdi{.name = "a", .size = kMaxVdiBytes + 1}), Code::invalid);
    EXPECT_EQ(refusal(catalog, CreateVdi{.name = "a", .size = 1, .copies = 257}), Code::invalid);
    EXPECT_EQ(refusal(catalog, DeleteVdi{"a"}), Code::missing);
    for (const char last : {'1', '2'}) {
        EXPECT_EQ(refusal(catalog, create(std::string(kMaxNameBytes - 1, 'x') + last)), kApplied);
    }
    EXPECT_EQ(refusal(catalog, create("羊")), kApplied);
    EXPECT_EQ(refusal(catalog, create("羊")), Code::exists);
}

TEST(Catalog, NeverUsesAnIdTwice) {
    Catalog catalog = Catalog::format(3, 2).value();
    std::set<LayerId> layers;
    for (const Action& removal : {Action(DeleteVdi{"a"}), Action(Erase{2, 1}), Action(DeleteVdi{"a"})}) {
        ASSERT_EQ(refusal(catalog, create("a")), kApplied);
        const LayerId layer = catalog.find("a").value()->layer;
        EXPECT_TRUE(layers.insert(layer).second);
        EXPECT_FALSE(catalog.is_deleted(layer));
        ASSERT_EQ(refusal(catalog, removal), kApplied);
        catalog = decode_catalog(encode(catalog)).value();
        EXPECT_TRUE(catalog.is_deleted(layer));
        EXPECT_FALSE(catalog.is_deleted(layer.next()));
    }
}

TEST(Catalog, GivesAVdiToOnlyOneOfTwoClaimants) {
    Catalog catalog = Catalog::format(1, 1).value();
    ASSERT_EQ(refusal(catalog, create("a")), kApplied);
    const Vdi vdi = *catalog.find("a").value();
    EXPECT_EQ(refusal(catalog, SetOwner{{vdi.id, vdi.tenure, Epoch(1)}, {.start = StartId(1)}}), kApplied);
    EXPECT_EQ(refusal(catalog, SetOwner{{vdi.id, vdi.tenure, Epoch(1)}, {.start = StartId(2)}}), Code::retry);
    EXPECT_EQ(decode_catalog(encode(catalog))->find(vdi.id)->owner.start, StartId(1));
}

TEST(SharedMap, AgreesWithAMapAndLeavesItsCopiesAlone) {
    using Plain = std::map<std::uint64_t, std::uint64_t>;
    sim::Dice dice{sim::Seed(1)};
    std::vector<std::pair<SharedMap<std::uint64_t, std::uint64_t>, Plain>> versions(1);
    for (std::uint64_t step = 0; step < 20'000; ++step) {
        if (step % 500 == 0) versions.push_back(versions.back());
        auto& [shared, plain] = versions.back();
        const std::uint64_t key = dice.below(1000);
        ASSERT_EQ(shared.contains(key), plain.contains(key));
        if (step > 10'000 || dice.one_in(4)) {
            shared.erase(key);
            plain.erase(key);
        } else if (plain.contains(key)) {
            shared.edit(key) = plain[key] = step;
        } else {
            shared.put(key, plain[key] = step);
        }
    }
    for (const auto& [shared, plain] : versions) {
        std::vector<Plain::value_type> entries;
        for (const auto& entry : shared) entries.push_back(entry);
        EXPECT_EQ(entries, std::vector(plain.begin(), plain.end()));
        EXPECT_EQ(shared.size(), plain.size());
    }
}

TEST(Catalog, RefusesMoreSnapshotsAndVdisThanItsLimits) {
    Catalog catalog = Catalog::format(1, 1).value();
    ASSERT_EQ(refusal(catalog, create("a")), kApplied);
    const auto snapshot = [&](std::size_t number) {
        const Vdi& vdi = *catalog.find("a").value();
        return TakeSnapshot{.claim = {vdi.id, vdi.tenure, Epoch(1)}, .tag = std::to_string(number)};
    };
    for (std::size_t i = 0; i < kMaxSnapshots; ++i) ASSERT_TRUE(catalog.apply({.action = snapshot(i)}));
    EXPECT_EQ(refusal(catalog, snapshot(kMaxSnapshots)), Code::full);
    while (catalog.vdis.size() < kMaxVdis)
        ASSERT_TRUE(catalog.apply({.action = create(std::to_string(catalog.vdis.size()))}));
    EXPECT_EQ(refusal(catalog, create("b")), Code::full);
    EXPECT_EQ(refusal(catalog, Clone{.snapshot = "a@0", .name = "b"}), Code::full);
}

TEST(Catalog, OfAnUnknownFormatIsRefusedByItsNumber) {
    pb::Catalog stored;
    stored.set_format_version(77);
    const auto decoded = decode_catalog(stored.SerializeAsString());
    ASSERT_FALSE(decoded);
    EXPECT_TRUE(decoded.error().message.contains("version 77"));
}

/// Three replicators on links that lose, repeat and reorder.
class Replication : public testing::Test {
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
        begin_epoch(Catalog::format(1, 1).value());
    }

    void begin_epoch(Catalog catalog) {
        record.number = record.number.next();
        catalog.position = {.epoch = record.number};
        mail.clear();
        for (Peer& peer : peers) {
            peer.replicator.install(catalog);
            peer.replicator.resume(record);
        }
        collect();
    }

    static Catalog stored(const Peer& peer) {
        std::vector<Row> rows;
        rows.reserve(peer.rows.size());
        for (const auto& [key, value] : peer.rows) rows.push_back({key, value});
        return Replicator::load(rows).value();
    }

    void collect() {
        for (std::uint64_t i = 0; i < peers.size(); ++i) {
            Replicator::Effects effects = peers[i].replicator.take_effects();
            for (const RowChange& change : effects.persist) peers[i].rows[change.key] = change.value.value();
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
        for (const Peer& one : peers) {
            for (const Peer& other : peers) {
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

TEST_F(Replication, AppliesEachRequestOnceAcrossViewChanges) {
    for (unsigned round = 0; round < 150; ++round) {
        const std::string name = "vdi";
        for (Peer& peer : peers) ask(peer, round % 2 == 0 ? Action(create(name)) : Action(DeleteVdi{name}));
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

TEST_F(Replication, ReloadsWhatItHeldAfterItsRingOfRowsWraps) {
    for (std::uint64_t value = 1; value <= 1100; ++value) {
        ask(peers[1], Set{.key = "leave-grace", .value = value});
        ASSERT_TRUE(answer(peers[1]));
        if (value % 1024 > 2 && value % 1024 < 1022) continue;
        for (const Peer& peer : peers) ASSERT_EQ(stored(peer).get(kLeaveGrace), value);
    }
    EXPECT_EQ(encode(stored(peers[2])), encode(peers[0].replicator.held()));
    EXPECT_LE(peers[2].rows.size(), 1024U);
}

TEST_F(Replication, DropsATailThatTheNextEpochLacks) {
    ask(peers[0], create("alone"));
    collect();
    peers[0].replicator.receive(mail.front().from, mail.front().message);
    collect();
    ASSERT_TRUE(stored(peers[0]).find("alone"));
    EXPECT_FALSE(peers[0].replicator.committed()->find("alone"));
    peers[0].replicator.withdraw();
    begin_epoch(stored(peers[1]));
    EXPECT_FALSE(stored(peers[0]).find("alone"));
}

}  // namespace
}  // namespace sheepfold::catalog
