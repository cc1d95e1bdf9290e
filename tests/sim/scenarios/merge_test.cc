// What merges, thinning, block status and large VDIs cost, counted in messages.
#include "sim/checks/audit.h"
#include "sim/scenarios/site.h"

namespace sheepfold::sim {
namespace {

using wire::Method;

class Merging : public Site {
protected:
    void count_requests() {
        requests.clear();
        cluster.fabric.set_tap([this](const Frame& frame) {
            if (!frame.reply) ++requests[frame.header.method];
            return Verdict::deliver;
        });
    }
    Result<> write_each(const std::string& vdi, std::uint64_t objects, Stamp stamp,
                        std::uint64_t within = 0) {
        Client client = open(vdi);
        Result<> done;
        for (std::uint64_t index = 0; index < objects && done; ++index)
            done = client.write(block(index, within), stamp);
        return done;
    }
    /// "a" and "b" rest on a deleted snapshot with one whole object of 7.
    void make_branch_point() {
        ASSERT_OK(begin(3));
        ASSERT_OK(fill("a", 1));
        ASSERT_OK(snapshot("a", "s"));
        ASSERT_OK(clone("a@s", "b"));
    }
    std::uint64_t used_blocks() { return inventory(0).used_bytes / kBlockBytes - kObjects; }

    std::map<Method, unsigned> requests;
};

TEST_F(Merging, OnTheHoldersGoesOnWhereAViewChangeStoppedIt) {
    constexpr unsigned kCount = 200;
    ASSERT_OK(begin(3));
    ASSERT_OK(cluster.admin.create(cluster.address(0), "a", kCount * kObjectBytes));
    ASSERT_OK(write_each("a", kCount, 1, 1));
    ASSERT_OK(snapshot("a", "s"));
    ASSERT_OK(write_each("a", kCount, 2));
    for (Machine& machine : cluster.machines) machine.disk().journal.slow_writes_by(20ms);
    count_requests();
    ASSERT_OK(remove("a@s"));
    // Two of the three holders are reached over the network.
    ASSERT_TRUE(until([&] { return requests[Method::adopt] > kCount; }));
    Machine& joiner = cluster.add_machine();
    joiner.config.gateway = true;
    joiner.start();
    ASSERT_TRUE(comes_to_members(0, "0123"));
    ASSERT_LT(requests[Method::adopt], 2 * kCount);
    ASSERT_OK(cluster.await_calm());
    EXPECT_LE(requests[Method::adopt], 2 * kCount + 20);
    EXPECT_EQ(usage(0).reads(), 0U);
    for (std::uint64_t index = 0; index < kCount; ++index) {
        ASSERT_EQ(read("a", block(index)), 2U);
        ASSERT_EQ(read("a", block(index, 1)), 1U);
    }
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Merging, WaitsForAnAbsentGoodCopyRatherThanAdoptRottenBlocks) {
    ASSERT_OK(begin(3));
    ASSERT_OK(snapshot(kVdi, "s"));
    ASSERT_OK(write_image(0, 2));
    ASSERT_OK(cluster.await_calm());
    node(2).crash();
    ASSERT_TRUE(comes_to_members(0, "01"));
    rot_all(0);
    rot_all(1);
    ASSERT_OK(remove("disk@s"));
    pass(20s);
    node(2).start();
    ASSERT_OK(cluster.await_calm(120s));
    EXPECT_TRUE(reads_image(0, 2));
}

TEST_F(Merging, ADeletedBranchPointKeepsOnlyWhatSomeBranchReads) {
    make_branch_point();
    ASSERT_OK(open("a").write({0, 600}, 8));
    ASSERT_OK(open("b").write({200, 600}, 9));
    ASSERT_OK(remove("a@s"));
    ASSERT_OK(cluster.await_calm());
    EXPECT_EQ(used_blocks(), 600 + 600 + 1024 - 400);
    EXPECT_EQ(read("a", {600, 424}), 7U);
    EXPECT_EQ(read("b", {0, 200}), 7U);

    ASSERT_OK(open("b").write({0, 200}, 9));
    pass(61min);
    EXPECT_EQ(used_blocks(), 600 + 800 + 1024 - 600);
    EXPECT_EQ(read("b", {800, 224}), 7U);
    EXPECT_TRUE(ends_with_image(1));
}

TEST_F(Merging, ThinningDoesNotCountOnAWriteThatMayBeRolledBack) {
    make_branch_point();
    ASSERT_OK(open("b").write({0}, 9));
    Client writer = open("a");
    ASSERT_OK(writer.write({1}, 8));
    for (const std::size_t slow : {1, 2}) node(slow).disk().journal.slow_writes_by(3s);
    const Pending<> unanswered = writer.begin_write({0}, 8);
    pass(100ms);
    ASSERT_OK(remove("a@s"));
    pass(1s);
    for (const auto& [id, layer] : inventory(0).catalog.layers.nodes())
        EXPECT_EQ(layer.work, catalog::Layer::Work::none);
    EXPECT_EQ(used_blocks(), 1024 + 3);
    EXPECT_FALSE(unanswered->has_value());
}

TEST_F(Merging, ThinningWaitsUntilEveryGatewayKnowsOfTheDeletion) {
    ASSERT_OK(begin_with(3, 1, 3, 2));
    ASSERT_OK(fill("a", 1));
    ASSERT_OK(snapshot("a", "s"));
    ASSERT_OK(clone("a@s", "b"));
    ASSERT_OK(open("a").write({0}, 8));
    ASSERT_OK(open("b").write({0}, 9));
    Client reader = Client::open(node(3), "a@s").value();
    ASSERT_EQ(reader.read({0}).value(), 7U);
    const auto held =
        hold([&](const Frame& frame) { return is(frame.to, 3) && control_in(frame).catalog().has_commit(); });
    ASSERT_OK(remove("a@s"));
    pass(300ms);
    ASSERT_GT(*held, 0U);
    EXPECT_EQ(reader.read({0}).value(), 7U);
}

TEST_F(Merging, ThinningDoesNotOutdateAnAbsentHolder) {
    make_branch_point();
    ASSERT_OK(open("a").write({0}, 8));
    ASSERT_OK(open("b").write({0}, 9));
    node(2).crash();
    ASSERT_TRUE(comes_to_members(0, "01"));
    ASSERT_OK(remove("a@s"));
    pass(10s);
    EXPECT_EQ(used_blocks(), 1024 + 2);
    node(2).start();
    pass(61min);
    EXPECT_EQ(used_blocks(), 1023 + 2);
}

TEST_F(Merging, AWriteAsksForNoVersionThatItsGatewayHasEverMade) {
    constexpr unsigned kCount = 1500;
    ASSERT_OK(begin(2, 2));
    ASSERT_OK(cluster.admin.create(cluster.address(0), "a", kCount * kObjectBytes));
    const Client keeps_it_open = open("a");
    ASSERT_OK(write_each("a", kCount, 1));
    count_requests();
    ASSERT_OK(write_each("a", kCount, 2));
    EXPECT_EQ(requests[Method::write], kCount);
    EXPECT_LT(requests[Method::prepare], 10U);
    EXPECT_EQ(read("a", block(0)), 2U);
}

Task<Result<std::vector<volume::Extent>>> ask_for_extents(Client& client, std::uint64_t offset,
                                                          std::size_t most) {
    volume::Volume& volume = client.volume();
    co_return co_await run_on(client.thread(), [&] { return volume.extents(offset, 4 * kGiB, most); });
}

TEST_F(Merging, BlockStatusLooksOnlyIntoWhatItDescribes) {
    ASSERT_OK(begin_with(1, 1, 1, 1));
    desk = 1;
    ASSERT_OK(cluster.admin.create(cluster.address(0), "a", 16 * kTiB));
    Client client = open("a");
    ASSERT_OK(client.write(block(900, 1), 1));
    const auto extents_from = [&](std::uint64_t offset, std::size_t most) {
        count_requests();
        return node(1).host.finish(ask_for_extents(client, offset, most)).value().value();
    };
    const std::uint64_t start = 900 * kObjectBytes + kBlockBytes;
    EXPECT_EQ(extents_from(0, 9),
              (std::vector<volume::Extent>{
                  {start, true}, {kBlockBytes, false}, {4 * kGiB - start - kBlockBytes, true}}));
    EXPECT_EQ(requests[Method::block_map], 2U);
    EXPECT_EQ(extents_from(start, 1), (std::vector<volume::Extent>{{kBlockBytes, false}}));
    EXPECT_EQ(requests[Method::block_map], 1U);
    EXPECT_EQ(requests[Method::list_layers], 0U);
}

}  // namespace
}  // namespace sheepfold::sim
