#include "sim/checks/audit.h"
#include "sim/checks/history.h"
#include "sim/scenarios/site.h"

namespace sheepfold::sim {
namespace {

class Scale : public Site {
protected:
    static constexpr std::uint64_t kWideObjects = 256;

    void add_hosts(std::size_t hosts, unsigned disks, unsigned threads) {
        for (std::size_t number = 0; number < hosts; ++number) {
            Machine& machine = cluster.add_machine();
            machine.config.buckets = kWideObjects;
            machine.config.threads = threads;
            for (unsigned count = 0; count < disks; ++count) machine.add_disk();
        }
    }

    void write_wide(Stamp stamp) {
        Client guest = open("wide");
        std::vector<Pending<>> writes;
        writes.reserve(kWideObjects);
        for (std::uint64_t index = 0; index < kWideObjects; ++index)
            writes.push_back(guest.begin_write(block(index), stamp));
        for (const Pending<>& write : writes) ASSERT_OK(guest.await(write));
    }

    void expect_wide(Stamp stamp) {
        Client guest = open("wide");
        for (std::uint64_t index = 0; index < kWideObjects; ++index)
            ASSERT_EQ(guest.read(block(index)), stamp);
    }

    void lose_a_host_and_then_the_power() {
        ASSERT_OK(begin(cluster.machines.size()));
        ASSERT_OK(cluster.admin.create(cluster.address(0), "wide", kWideObjects * kObjectBytes));
        ASSERT_NO_FATAL_FAILURE(write_wide(2));
        node(7).crash(Crash::power_cut);
        ASSERT_NO_FATAL_FAILURE(write_wide(3));
        ASSERT_OK(give_up(7));
        ASSERT_OK(cluster.await_calm());
        const Epoch before = epoch(0);

        for (Machine& machine : cluster.machines) machine.crash(Crash::power_cut);
        for (Machine& machine : cluster.machines) {
            if (&machine != &node(7)) machine.start();
        }
        desk = cluster.machines.size() - 1;
        expect_wide(3);
        EXPECT_OK(audit(cluster));
        HistoryCheck history;
        for (const Machine& machine : cluster.machines) EXPECT_OK(history.look_at(machine.disk()));
        EXPECT_EQ(history.epochs(), before.value + 1);
    }
};

TEST_F(Scale, TwentyHostsOfEightDisksOutliveAHostAndAPowerCut) {
    add_hosts(20, 8, 4);
    lose_a_host_and_then_the_power();
}

TEST_F(Scale, SoDoTheMostHostsWithOneDiskEach) {
    add_hosts(kMaxNodes, 1, 1);
    lose_a_host_and_then_the_power();
}

TEST_F(Scale, AViewChangeSendsNoCatalogToMembersThatHaveIt) {
    ASSERT_OK(begin(4));
    admin::pb::Attribute attribute;
    attribute.set_name(kVdi);
    attribute.set_value(std::string(60 * kKiB, 'x'));
    for (int key = 0; key < 16; ++key) {
        attribute.set_key(std::to_string(key));
        ASSERT_OK(order(wire::Method::vdi_setattr, attribute));
    }
    ASSERT_OK(cluster.await_calm());
    std::uint64_t bytes = 0;
    hold([&](const Frame& frame) {
        if (is(frame.to, 1) && frame.header.method == wire::Method::control) bytes += frame.head.size();
        return false;
    });
    node(0).crash();
    desk = 2;
    ASSERT_TRUE(comes_to_members(2, "123"));
    release();
    EXPECT_LT(bytes, 16 * kKiB);
    EXPECT_TRUE(reads_image(1, 1));
}

}  // namespace
}  // namespace sheepfold::sim
