#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "sim/cluster/client.h"
#include "sim/cluster/cluster.h"
#include "sim/cluster/narrator.h"

namespace sheepfold::sim {

inline constexpr Stamp kUnreadable = UINT64_MAX;

/// Outside the image of a Story.
inline constexpr Blocks kSpot{.first = 1};

template <typename T>
testing::AssertionResult succeeded(const Result<T>& result) {
    if (result) return testing::AssertionSuccess();
    return testing::AssertionFailure() << result.error().message;
}

#define ASSERT_OK(result) ASSERT_TRUE(::sheepfold::sim::succeeded(result))
#define EXPECT_OK(result) EXPECT_TRUE(::sheepfold::sim::succeeded(result))

/// A cluster with one VDI, and the words in which scenarios are told. Nodes go by their machines' numbers.
///
/// With --gtest_shuffle, GoogleTest's random seed is the world's. SHEEPFOLD_TRACE=1 prints the trace.
class Story {
public:
    static constexpr const char* kVdi = "disk";
    /// One in each bucket.
    static constexpr std::uint64_t kObjects = 8;

    Story();

    /// Formats the nodes, creates the VDI and writes image 1.
    Result<> begin(std::size_t nodes, unsigned copies = 3, std::optional<unsigned> max_bad = {});

    Machine& node(std::size_t number) { return cluster.machines.at(number); }
    Client client(std::size_t gateway);
    /// An image is the first block of every object.
    Result<> write_image(std::size_t gateway, Stamp stamp);
    testing::AssertionResult reads_image(std::size_t gateway, Stamp stamp);
    /// Once it is calm: the image through every node that runs, one history, equal copies and no leak.
    testing::AssertionResult ends_with_image(Stamp stamp);

    /// Each epoch's members, as "012 12 2".
    std::string table(std::size_t number);
    Epoch epoch(std::size_t number) { return Epoch(records_on(node(number).disk()).size()); }
    /// The latest epoch's.
    std::string members(std::size_t number);
    testing::AssertionResult comes_to_members(std::size_t number, const std::string& wanted);
    /// What follows "Cluster status: ".
    std::string status(std::size_t number);
    /// Runs until the sheep has ended with an error, and returns that.
    std::string refusal_of(std::size_t number);

    void pass(Duration time) { cluster.world.run_for(time); }
    bool until(const std::function<bool()>& done) { return cluster.world.run_until(done, 60s); }
    /// Frames that match wait until `release`. Returns how many times one was kept back.
    std::shared_ptr<unsigned> hold(std::function<bool(const Frame&)> matches);
    void release() { cluster.fabric.set_tap(nullptr); }
    bool is(const Host& host, std::size_t number) { return &host == &node(number).host; }

    Cluster cluster;
};

}  // namespace sheepfold::sim
