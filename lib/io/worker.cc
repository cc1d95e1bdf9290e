#include "sheepfold/io/worker.h"

#include <sys/eventfd.h>

#include <system_error>

namespace sheepfold {

Worker::Worker(EventLoop& loop)
    : loop_(loop),
      signal_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      thread_([this](const std::stop_token& stop) { work(stop); }) {
    if (!signal_) throw std::system_error(errno, std::generic_category(), "eventfd");
}

Task<> Worker::run(std::function<void()> job) {
    Job entry;
    entry.work = std::move(job);
    {
        const std::scoped_lock lock(mutex_);
        pending_.push_back(&entry);
    }
    queued_.notify_one();
    if (outstanding_++ == 0) spawn(collect());
    co_await entry.waiter;
}

void Worker::work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (queued_.wait(lock, stop, [this] { return !pending_.empty(); })) {
        Job* job = pending_.front();
        pending_.pop_front();
        lock.unlock();
        job->work();
        lock.lock();
        finished_.push_back(job);
        if (finished_.size() == 1) eventfd_write(signal_.get(), 1);
    }
}

Task<> Worker::collect() {
    while (outstanding_ > 0) {
        co_await loop_.until_readable(signal_.get());
        eventfd_t count = 0;
        eventfd_read(signal_.get(), &count);
        const std::scoped_lock lock(mutex_);
        for (Job* job : finished_) job->waiter.wake();
        outstanding_ -= finished_.size();
        finished_.clear();
    }
}

Task<> run_apart(const std::function<void()>& call) {
    Waiter waiter;
    std::thread([&call, &waiter, &caller = Thread::current()] {
        call();
        caller.post([&waiter] { waiter.wake(); });
    }).detach();
    co_await waiter;
}

}  // namespace sheepfold
