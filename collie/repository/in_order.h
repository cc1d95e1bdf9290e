#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <future>

#include "sheepfold/base/error.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::repository {

/// Runs a few jobs at once, each on a thread, and hands their results to the caller's thread in the order in
/// which they were added. It waits for those that are left when it goes.
template <typename T>
class InOrder {
public:
    using Sink = std::function<Result<>(T)>;

    explicit InOrder(Sink sink) : sink_(std::move(sink)) {}

    /// `bytes` is the memory that the job holds. The error is that of an earlier job.
    template <typename Job>
    Result<> add(Job job, std::uint64_t bytes = 0) {
        while (!jobs_.empty() &&
               (jobs_.size() >= kMostJobs || bytes_ + bytes > kMostBytes ||
                jobs_.front().result.wait_for(std::chrono::seconds(0)) == std::future_status::ready)) {
            if (auto ended = end_oldest(); !ended) return ended;
        }
        bytes_ += bytes;
        jobs_.push_back({.result = std::async(std::launch::async, std::function<Result<T>()>(std::move(job))),
                         .bytes = bytes});
        return {};
    }

    Result<> drain() {
        while (!jobs_.empty()) {
            if (auto ended = end_oldest(); !ended) return ended;
        }
        return {};
    }

private:
    static constexpr std::size_t kMostJobs = 8;
    static constexpr std::uint64_t kMostBytes = 64 * kMiB;

    struct Running {
        std::future<Result<T>> result;
        std::uint64_t bytes = 0;
    };

    Result<> end_oldest() {
        Result<T> result = jobs_.front().result.get();
        bytes_ -= jobs_.front().bytes;
        jobs_.pop_front();
        return result ? sink_(std::move(*result)) : pass_on(result);
    }

    Sink sink_;
    std::deque<Running> jobs_;
    std::uint64_t bytes_ = 0;
};

}  // namespace sheepfold::repository
