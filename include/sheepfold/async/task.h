#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <optional>
#include <utility>
#include <vector>

namespace sheepfold {

namespace detail {

/// Coroutine frames come from free lists, since each request makes several.
struct PooledFrame {
    static void* operator new(std::size_t size);
    static void operator delete(void* frame, std::size_t size);
};

struct PromiseBase : PooledFrame {
    struct FinalAwaiter : std::suspend_always {
        template <typename Promise>
        std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> self) noexcept {
            return self.promise().continuation;
        }
    };

    static std::suspend_always initial_suspend() noexcept { return {}; }
    static FinalAwaiter final_suspend() noexcept { return {}; }
    [[noreturn]] static void unhandled_exception() { std::terminate(); }

    std::coroutine_handle<> continuation = std::noop_coroutine();
    bool started = false;
};

template <typename T>
struct Promise : PromiseBase {
    void return_value(T result) { value.emplace(std::move(result)); }
    T take() { return std::move(*value); }  // NOLINT(bugprone-unchecked-optional-access): set by co_return.

    std::optional<T> value;
};

template <>
struct Promise<void> : PromiseBase {
    static void return_void() {}
    static void take() {}
};

}  // namespace detail

/// A coroutine that begins when it is awaited or started. One that has begun must be awaited to its end.
template <typename T = void>
class [[nodiscard]] Task {
public:
    struct promise_type : detail::Promise<T> {
        Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
    };

    Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
    Task& operator=(Task&& other) noexcept {
        std::swap(handle_, other.handle_);
        return *this;
    }
    ~Task() {
        if (handle_) handle_.destroy();
    }

    /// Runs up to the first suspension, so that several tasks can be under way at once.
    void start() {
        if (!std::exchange(handle_.promise().started, true)) handle_.resume();
    }

    auto operator co_await() {
        struct Awaiter {
            Task* task;

            // A task that finishes at once returns here. Without optimisation, g++ would grow the stack
            // with each such task if it transferred to its continuation instead.
            bool await_ready() {
                task->start();
                return task->handle_.done();
            }
            void await_suspend(std::coroutine_handle<> waiting) {
                task->handle_.promise().continuation = waiting;
            }
            T await_resume() { return task->handle_.promise().take(); }
        };
        return Awaiter{this};
    }

private:
    explicit Task(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

    std::coroutine_handle<promise_type> handle_;
};

/// Starts the tasks in order, without suspending in between, and gathers their results.
template <typename T>
Task<std::vector<T>> when_all(std::vector<Task<T>> tasks) {
    for (auto& task : tasks) task.start();
    std::vector<T> results;
    results.reserve(tasks.size());
    for (auto& task : tasks) results.push_back(co_await task);
    co_return results;
}

/// Like when_all, for tasks that only succeed or fail: yields the first failure, once all have ended.
template <typename Outcome>
Task<Outcome> all_succeed(std::vector<Task<Outcome>> tasks) {
    for (auto& task : tasks) task.start();
    Outcome first;
    for (auto& task : tasks) {
        Outcome outcome = co_await task;
        if (first && !outcome) first = std::move(outcome);
    }
    co_return first;
}

}  // namespace sheepfold
