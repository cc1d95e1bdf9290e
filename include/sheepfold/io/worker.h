#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "sheepfold/io/event_loop.h"

namespace sheepfold {

/// Threads for calls that block. Jobs begin in order, and a thread is added only when all are busy.
class Worker {
public:
    explicit Worker(Thread& caller, std::size_t most_threads = 1)
        : caller_(caller), most_threads_(most_threads) {}

    /// Ends once `job` has run on the worker's thread.
    Task<> run(std::function<void()> job);

private:
    struct Job {
        std::function<void()> work;
        Waiter waiter;
    };

    void work(const std::stop_token& stop);

    Thread& caller_;
    std::size_t most_threads_;
    /// Jobs that have not ended. Only the caller's thread uses it.
    std::size_t unfinished_ = 0;
    std::mutex mutex_;
    std::condition_variable_any queued_;
    std::deque<Job*> pending_;

    std::vector<std::jthread> threads_;
};

/// For a call that may block for ever, as on a disk that hangs: it has a thread of its own.
Task<> run_apart(const std::function<void()>& call);

}  // namespace sheepfold
