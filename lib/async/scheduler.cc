#include "sheepfold/async/scheduler.h"

#include "sheepfold/base/invariant.h"

namespace sheepfold {
namespace {

thread_local Scheduler* current_scheduler = nullptr;

}  // namespace

struct Scheduler::Root {
    using promise_type = RootPromise;
};

/// The frame of a spawned task frees itself at its end; until then the scheduler lists it.
struct Scheduler::RootPromise : detail::PooledFrame, ListLink {
    RootPromise() {
        scheduler.roots_.push_back(*this);
        ++scheduler.task_count_;
    }
    ~RootPromise() { --scheduler.task_count_; }

    static Root get_return_object() { return {}; }
    static std::suspend_never initial_suspend() noexcept { return {}; }
    static std::suspend_never final_suspend() noexcept { return {}; }
    static void return_void() {}
    [[noreturn]] static void unhandled_exception() { std::terminate(); }

    Scheduler& scheduler = current();
};

Scheduler::Root Scheduler::run_detached(Task<> task) {
    co_await task;
}

void spawn(Task<> task) {
    Scheduler::run_detached(std::move(task));
}

Scheduler::Scope::Scope(Scheduler& scheduler) : outer_(std::exchange(current_scheduler, &scheduler)) {}

Scheduler::Scope::~Scope() {
    current_scheduler = outer_;
}

Scheduler& Scheduler::current() {
    INVARIANT(current_scheduler != nullptr);
    return *current_scheduler;
}

Thread& Scheduler::thread() const {
    INVARIANT(thread_ != nullptr);
    return *thread_;
}

void Scheduler::run() {
    const Scope scope(*this);
    const Instant time = clock_.now();
    while (!deadlines_.empty() && deadlines_.begin()->first <= time) deadlines_.begin()->second->wake();
    while (!ready_.empty()) {
        Waiter& waiter = ready_.front();
        waiter.unlink();
        waiter.handle_.resume();
    }
}

std::optional<Instant> Scheduler::next_deadline() const {
    if (deadlines_.empty()) return std::nullopt;
    return deadlines_.begin()->first;
}

void Scheduler::destroy_tasks() {
    while (!roots_.empty()) {
        auto& newest = static_cast<RootPromise&>(roots_.back());
        const Scope owner(newest.scheduler);
        std::coroutine_handle<RootPromise>::from_promise(newest).destroy();
    }
}

void Waiter::await_suspend(std::coroutine_handle<> handle) {
    handle_ = handle;
    scheduler_ = &Scheduler::current();
    if (queue_ != nullptr) queue_->push_back(*this);
    if (deadline_ == Instant::min()) {
        wake();
    } else if (deadline_) {
        timer_ = scheduler_->deadlines_.emplace(*deadline_, this);
        timer_set_ = true;
    }
}

void Waiter::wake() {
    cancel_deadline();
    scheduler_->ready_.push_back(*this);
}

void Waiter::cancel_deadline() {
    if (std::exchange(timer_set_, false)) scheduler_->deadlines_.erase(timer_);
}

}  // namespace sheepfold
