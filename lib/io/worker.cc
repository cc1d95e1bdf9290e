#include "sheepfold/io/worker.h"

namespace sheepfold {

Task<> Worker::run(std::function<void()> job) {
    Job entry;
    entry.work = std::move(job);
    {
        const std::scoped_lock lock(mutex_);
        pending_.push_back(&entry);
    }
    if (++unfinished_ > threads_.size() && threads_.size() < most_threads_)
        threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    queued_.notify_one();

    co_await entry.waiter;
    --unfinished_;
}

void Worker::work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (queued_.wait(lock, stop, [this] { return !pending_.empty(); })) {
        Job* job = pending_.front();
        pending_.pop_front();
        lock.unlock();
        job->work();
        caller_.post([job] { job->waiter.wake(); });
        lock.lock();
    }
}

Task<> run_apart(const std::function<void()>& call) {
    Waiter waiter;
    const auto let_go = [](std::thread* running) {
        if (running->joinable()) running->detach();
    };
    std::thread thread([&call, &waiter, &caller = Thread::current()] {
        call();
        caller.post([&waiter] { waiter.wake(); });
    });
    // A process that ends must not wait for it.
    const std::unique_ptr<std::thread, decltype(let_go)> guard(&thread, let_go);
    co_await waiter;
    thread.join();
}

}  // namespace sheepfold
