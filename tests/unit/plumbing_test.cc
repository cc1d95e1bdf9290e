#include <gtest/gtest.h>

#include "sheepfold/base/codec.h"
#include "sheepfold/io/channel.h"
#include "sim/stamp.h"
#include "sim/world/disk.h"
#include "sim/world/network.h"

namespace sheepfold {
namespace {

using sim::Seed;

class Coroutines : public testing::Test {
protected:
    Task<> hold(std::uint64_t amount, char name) {
        const auto permit = co_await semaphore.acquire(amount);
        order += name;
        co_await sleep_for(1s);
    }

    sim::World world{Seed(1)};
    Semaphore semaphore{4};
    std::string order;
    sim::Host host{world, "host"};
};

TEST_F(Coroutines, ASemaphoreServesInOrderEvenWhereALaterRequestWouldFit) {
    host.start(hold(3, 'a'));
    host.start(hold(100, 'b'));
    host.start(hold(1, 'c'));
    for (const char* expected : {"a", "ab", "abc"}) {
        world.run_for(900ms);
        EXPECT_EQ(order, expected);
    }
}

TEST_F(Coroutines, EndWhereTheyStandAndGiveBackWhatTheyHold) {
    for (const char name : {'a', 'b', 'c'}) host.start(hold(4, name));
    host.end_tasks([] {});
    EXPECT_EQ(semaphore.in_use(), 0U);
    host.start(hold(4, 'd'));
    world.run_for(5s);
    EXPECT_EQ(order, "ad");
}

TEST_F(Coroutines, SleepByTheirHostsClockAndNotWhileItIsPaused) {
    host.set_drift(-40'000);
    for (const char name : {'a', 'b', 'c'}) host.start(hold(4, name));
    ASSERT_TRUE(world.run_until([&] { return order == "ab"; }, 2s));
    EXPECT_EQ(world.now() / 1ms, 1041);
    host.pause();
    world.run_for(5s);
    EXPECT_EQ(order, "ab");
    host.resume();
    world.run_for(1ms);
    EXPECT_EQ(order, "abc");
}

class Channels : public testing::Test {
protected:
    Channels() {
        const Address address = Address::loopback(7000);
        const auto listener = right.finish(right_network.listen(address)).value().value();
        sender->attach(left.finish(left_network.connect(address)).value().value());
        receiver->attach(right.finish(listener->accept()).value().value());
    }
    ~Channels() override {
        left.end_tasks([this] { sender.reset(); });
        right.end_tasks([this] { receiver.reset(); });
    }

    sim::World world{Seed(1)};
    sim::Fabric fabric{world};
    sim::Host left{world, "left"};
    sim::Host right{world, "right"};
    sim::SimNetwork left_network{fabric, left};
    sim::SimNetwork right_network{fabric, right};
    std::shared_ptr<Channel> sender = std::make_shared<Channel>();
    std::shared_ptr<Channel> receiver = std::make_shared<Channel>();
};

TEST_F(Channels, CarryPiecesOfAnySizeInOrder) {
    std::string sent;
    for (sim::Stamp stamp = 1; stamp < 200; ++stamp) {
        const Buffer piece = sim::stamped(mix(stamp), 32).slice(0, world.dice().below(1U << stamp % 18));
        sent += as_text(piece.bytes());
        left.execute(
            [&] { world.dice().one_in(2) ? sender->send(piece) : sender->send(as_text(piece.bytes())); });
        if (world.dice().one_in(4)) world.run_for(100us);
    }
    for (std::size_t done = 0; done < sent.size();) {
        std::string part(std::min<std::size_t>(sent.size() - done, world.dice().below(70'000)), '\0');
        const bool skip = world.dice().one_in(5);
        ASSERT_TRUE(right.finish(skip ? receiver->skip(part.size()) : receiver->read(as_writable_bytes(part)))
                        .value());
        ASSERT_TRUE(skip || part == sent.substr(done, part.size())) << done;
        done += part.size();
    }
    EXPECT_EQ(sender->backlog(), 0U);
}

TEST_F(Channels, StallOnACutLinkAndFailOnceThePeerCloses) {
    fabric.cut(left, right);
    left.execute([&] { sender->send(Buffer::zeroed(4 * kMiB)); });
    const auto skipped = right.begin(receiver->skip(4 * kMiB));
    world.run_for(10s);
    EXPECT_EQ(sender->backlog(), 4 * kMiB);
    EXPECT_FALSE(*skipped);
    fabric.heal();
    world.run_for(1s);
    EXPECT_TRUE(skipped->value());
    left.execute([&] { sender->close(); });
    EXPECT_EQ(right.finish(receiver->skip(1)).value().error().code, Code::closed);
}

TEST(Frames, WithAnyOneBitFlippedAreRefused) {
    const std::string frame =
        wire::encode_frame(wire::Method::write, 0, 7, {.head = "head", .data = Buffer(8)});
    const auto intact = [](std::string_view bytes) {
        const auto header = wire::decode_header(bytes.substr(0, wire::kHeaderBytes));
        const std::string_view head = bytes.substr(wire::kHeaderBytes);
        return header && header->head_bytes == head.size() && wire::verify_head(*header, head);
    };
    EXPECT_TRUE(intact(frame));
    for (std::size_t bit = 0; bit < frame.size() * 8; ++bit) {
        std::string damaged = frame;
        damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ 1 << bit % 8);
        EXPECT_FALSE(intact(damaged)) << bit;
    }
}

TEST(Frames, OfAnUnknownVersionAreRefusedByItsNumber) {
    std::string hello = wire::encode_hello(NodeId({1, 2}));
    EXPECT_EQ(wire::decode_hello(hello).value(), NodeId({1, 2}));
    hello[11] = 77;
    EXPECT_TRUE(wire::decode_hello(hello).error().message.contains("version 77"));
}

// The tests of durability mean something only if the simulated disk is as cruel as it claims.
TEST(SimulatedDisk, KeepsDropsAndTearsOnlyWhatWasNotSynced) {
    std::set<std::optional<sim::Stamp>> outcomes;
    for (std::uint64_t seed = 1; seed <= 40; ++seed) {
        sim::World world{Seed(seed)};
        sim::Disk disk(world);
        sim::Host host(world, "host");
        ASSERT_TRUE(host.finish(disk.data.grow(kMiB)).value());
        for (const sim::Stamp stamp : {1, 2}) {
            ASSERT_TRUE(host.finish(disk.data.sync()).value());
            const Buffer data = sim::stamped(stamp, 1);
            const std::array<Bytes, 1> pieces{data.bytes()};
            ASSERT_TRUE(host.finish(disk.data.write(0, pieces, Durability::at_next_sync)).value());
        }
        const Buffer block(kBlockBytes);
        disk.suffer(sim::Crash::kill);
        disk.data.peek(0, block.bytes());
        EXPECT_EQ(sim::stamp_of(block.bytes()), 2U);
        disk.suffer(sim::Crash::power_cut);
        disk.data.peek(0, block.bytes());
        outcomes.insert(sim::stamp_of(block.bytes()));
    }
    EXPECT_EQ(outcomes, (std::set<std::optional<sim::Stamp>>{std::nullopt, 1, 2}));
}

}  // namespace
}  // namespace sheepfold
