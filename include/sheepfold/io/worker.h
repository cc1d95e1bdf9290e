#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "sheepfold/io/event_loop.h"

namespace sheepfold {

/// A thread for calls that block. Jobs run in order.
class Worker {
public:
    explicit Worker(Thread& caller);

    /// Ends once `job` has run on the worker's thread.
    Task<> run(std::function<void()> job);

private:
    struct Job {
        std::function<void()> work;
        Waiter waiter;
    };

    void work(const std::stop_token& stop);

    Thread& caller_;
    std::mutex mutex_;
    std::condition_variable_any queued_;
    std::deque<Job*> pending_;

    std::jthread thread_;
};

/// For a call that may block for ever, as on a disk that hangs: it has a thread of its own.
Task<> run_apart(const std::function<void()>& call);

}  // namespace sheepfold
