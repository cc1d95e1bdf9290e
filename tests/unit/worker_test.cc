#include "sheepfold/io/worker.h"

#include <gtest/gtest.h>

#include <numeric>

namespace sheepfold {
namespace {

constexpr int kJobs = 2000;

/// Neither thread takes a lock of its own, so only the worker orders their accesses.
Task<> append(Worker& worker, std::vector<int>& done, int number) {
    std::size_t place = 0;
    const auto job = [&] {
        place = done.size();
        done.push_back(number);
    };
    co_await worker.run(job);
    EXPECT_EQ(place, static_cast<std::size_t>(number));
}

Task<> append_in_bursts(Worker& worker, std::vector<int>& done) {
    for (int next = 0, burst = 1; next < kJobs; burst = burst % 17 + 1) {
        std::vector<Task<>> jobs;
        while (std::ssize(jobs) < burst && next < kJobs)
            jobs.emplace_back(append(worker, done, next++)).start();
        for (Task<>& job : jobs) co_await job;
    }
}

TEST(Worker, RunsJobsInOrderAndHandsTheirResultsBack) {
    const auto loop = EventLoop::create().value();
    Worker worker(*loop);
    std::vector<int> done;
    loop->run(append_in_bursts(worker, done));
    std::vector<int> expected(kJobs);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(done, expected);
}

}  // namespace
}  // namespace sheepfold
