// Locks, snapshots of several VDIs, limits, the trash and maintenance.

#include "api/context.h"
#include "sim/checks/audit.h"
#include "sim/random/trial.h"
#include "sim/scenarios/site.h"

namespace sheepfold::sim {
namespace {

class Controls : public Site {
protected:
    using Sent = std::shared_ptr<std::optional<wire::Reply>>;

    Sent give(std::size_t through, wire::Method method, const google::protobuf::MessageLite& request) {
        return cluster.admin.send(cluster.address(through), method, request.SerializeAsString());
    }

    Result<> outcome(const Sent& sent) {
        if (!until([&] { return sent->has_value(); })) return fail(Code::unavailable, "no answer");
        return sent->value() ? Result<>() : pass_on(sent->value());
    }

    Sent lock(std::size_t through, bool force = false) {
        admin::pb::LockOrder order;
        order.set_name(kVdi);
        order.set_force(force);
        return give(through, wire::Method::vdi_lock, order);
    }

    Result<> limit(std::uint64_t iops) {
        admin::pb::LimitOrder order;
        order.set_name(kVdi);
        order.set_iops(iops);
        return outcome(give(0, wire::Method::vdi_limit, order));
    }

    const catalog::Catalog& catalog_of(std::size_t number) {
        return *node(number).management().membership.view().catalog;
    }
    OwnerGeneration generation() { return catalog_of(0).find(kVdi).value()->generation; }

    /// How many writes a second these clients get answered, each with several under way.
    double rate_of(std::vector<Client> clients, Duration time) {
        constexpr std::size_t kDepth = 4;
        std::vector<Pending<>> calls(clients.size() * kDepth);
        std::uint64_t answered = 0;
        for (const Duration end = cluster.world.now() + time; cluster.world.now() < end; pass(1ms)) {
            for (std::size_t i = 0; i < calls.size(); ++i) {
                if (calls[i] && !calls[i]->has_value()) continue;
                if (calls[i] && calls[i]->value()) ++answered;
                calls[i] = clients[i / kDepth].begin_write({.first = 1 + i}, 2);
            }
        }
        return static_cast<double>(answered) / static_cast<double>(time / 1s);
    }
};

TEST_F(Controls, ARefusedWriterNeverTakesTheVdi) {
    ASSERT_OK(begin(3));
    ASSERT_OK(outcome(lock(0)));
    const OwnerGeneration before = generation();
    EXPECT_EQ(client(1).write(kSpot, 2).error().code, Code::denied);
    EXPECT_EQ(outcome(lock(1)).error().code, Code::exists);
    EXPECT_EQ(generation(), before);
    EXPECT_OK(client(0).write(kSpot, 3));
    EXPECT_EQ(client(1).read(kSpot), 3U);
    // Reading has made it the owner, and no holder.
    EXPECT_EQ(client(1).write(kSpot, 4).error().code, Code::denied);
}

TEST_F(Controls, ALockChangesHandsOnlyOnceTheWritesInFlightHaveLanded) {
    ASSERT_OK(begin(3));
    ASSERT_OK(outcome(lock(0)));
    Client old = client(0);
    ASSERT_OK(old.write(kSpot, 2));
    const auto held = hold([](const Frame& f) { return f.header.method == wire::Method::write; });
    const Pending<> in_flight = old.begin_write(kSpot, 3);
    const Pending<> in_line = old.begin_write(kSpot, 4);
    ASSERT_TRUE(until([&] { return *held > 0; }));
    const Sent taken = lock(1, true);
    pass(300ms);
    EXPECT_FALSE(taken->has_value());
    release();
    ASSERT_OK(outcome(taken));
    EXPECT_TRUE(in_flight->has_value());
    EXPECT_FALSE(old.await(in_line));
    EXPECT_EQ(client(1).read(kSpot), 3U);
}

TEST_F(Controls, ASnapshotOfSeveralVdisKeepsTheFirstAtRestWhileItWaitsForTheSecond) {
    ASSERT_OK(begin(3));
    ASSERT_OK(fill("second", 1));
    Client first = client(0);
    Client second = open("second");
    ASSERT_OK(first.write(kSpot, 2));
    node(1).disk().journal.slow_writes_by(300ms);
    const Pending<> in_flight = second.begin_write(kSpot, 3);
    pass(10ms);
    admin::pb::SnapshotGroup group;
    for (const char* name : {kVdi, "second"}) group.add_names(name);
    group.set_tag("both");
    const Sent taken = give(0, wire::Method::vdi_snapshots, group);
    pass(100ms);
    const Pending<> later = first.begin_write(kSpot, 4);
    ASSERT_OK(outcome(taken));
    ASSERT_OK(first.await(later));
    EXPECT_EQ(read("disk@both", kSpot), 2U);
    EXPECT_EQ(read("second@both", kSpot), 3U);
    EXPECT_EQ(read(kVdi, kSpot), 4U);
}

TEST_F(Controls, AWriteParkedOnACutOffHolderNeverLandsAndTheLockNeverLapses) {
    ASSERT_OK(begin(3));
    ASSERT_OK(cluster.admin.set(cluster.address(0), kLeaveGrace, 5));
    ASSERT_OK(outcome(lock(0)));
    Client old = client(0);
    cluster.isolate(0);
    ASSERT_TRUE(comes_to_members(1, "12"));
    const Pending<> parked = old.begin_write(kSpot, 2);
    pass(20s);
    EXPECT_EQ(client(1).write(kSpot, 3).error().code, Code::denied);
    ASSERT_OK(outcome(lock(1, true)));
    cluster.heal();
    EXPECT_FALSE(old.await(parked));
    ASSERT_OK(cluster.await_calm());
    EXPECT_EQ(client(0).write(kSpot, 4).error().code, Code::denied);
    EXPECT_EQ(client(2).read(kSpot), 0U);
}

TEST_F(Controls, AWriterIsNotRefusedByANodeThatHasYetToHearOfTheUnlock) {
    ASSERT_OK(begin(3));
    ASSERT_OK(outcome(lock(0)));
    Client other = client(2);
    const auto held =
        hold([this](const Frame& f) { return is(f.to, 2) && control_in(f).catalog().has_commit(); });
    admin::pb::LockOrder unlock;
    unlock.set_name(kVdi);
    unlock.set_unlock(true);
    ASSERT_OK(outcome(give(0, wire::Method::vdi_lock, unlock)));
    const Pending<> write = other.begin_write(kSpot, 2);
    pass(50ms);
    EXPECT_GT(*held, 0U);
    release();
    EXPECT_OK(other.await(write));
}

TEST_F(Controls, ALimitHoldsForTheClientsOfAllNodesTogetherAndEndsAtOnce) {
    ASSERT_OK(begin(3));
    ASSERT_OK(limit(40));
    EXPECT_NEAR(rate_of({client(0)}, 20s), 40, 1);
    EXPECT_NEAR(rate_of({client(0), client(1), client(2)}, 20s), 40, 2);

    ASSERT_OK(limit(1));
    Client guest = client(0);
    std::vector<Pending<>> writes(100);
    for (Pending<>& write : writes) write = guest.begin_write(kSpot, 3);
    pass(2s);
    ASSERT_FALSE(writes.back()->has_value());
    // Only the answer waits, so nothing can land after the guest has moved on.
    ASSERT_OK(client(1).await(client(1).begin_write(kSpot, 4), 200s));
    ASSERT_OK(limit(0));
    EXPECT_OK(guest.await(writes.back(), 1s));
    EXPECT_EQ(guest.read(kSpot), 4U);
}

TEST_F(Controls, TheTrashIsEmptiedInTimeByWhoeverIsTheMaster) {
    ASSERT_OK(begin(3));
    ASSERT_OK(cluster.admin.set(cluster.address(0), kTrash, 1));
    ASSERT_OK(cluster.admin.set(cluster.address(0), kTrashTime, 100));
    Client guest = client(1);
    ASSERT_OK(cluster.admin.remove(cluster.address(1), kVdi));
    EXPECT_EQ(guest.read(kSpot).error().code, Code::missing);
    node(0).crash();
    pass(95s);
    EXPECT_EQ(catalog_of(1).trash.size(), 1U);
    pass(10s);
    EXPECT_TRUE(catalog_of(1).vdis.empty());
    node(0).start();
    EXPECT_OK(audit_empty(cluster));
}

TEST_F(Controls, NoDataMovesDuringMaintenanceAndItDoesAfterwards) {
    ASSERT_OK(begin(4));
    ASSERT_OK(cluster.admin.set(cluster.address(0), kLeaveGrace, 5));
    admin::pb::Maintenance maintenance;
    maintenance.mutable_node()->set_uuid(to_string(node_on(node(0).disk())->value));
    maintenance.set_seconds(120);
    ASSERT_OK(outcome(give(1, wire::Method::node_maintenance, maintenance)));
    node(0).crash();
    const auto fetched = [this] {
        std::uint64_t objects = 0;
        for (const std::size_t number : {1, 2, 3})
            objects += cluster.admin.stat(cluster.address(number))->objects_recovered();
        return objects;
    };
    pass(110s);
    EXPECT_EQ(records_on(node(1).disk()).back()->leave.size(), 1U);
    EXPECT_EQ(fetched(), 0U);
    pass(20s);
    EXPECT_TRUE(records_on(node(1).disk()).back()->leave.empty());
    EXPECT_GT(fetched(), 0U);
    EXPECT_TRUE(reads_image(1, 1));
}

TEST_F(Controls, HoldUnderRandomFaults) {
    for (std::uint64_t seed = 1; seed <= 30; ++seed)
        ASSERT_OK(run_trial(Seed(seed), nullptr, Theme::controls)) << "seed " << seed;
}

}  // namespace
}  // namespace sheepfold::sim
