#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <type_traits>

#include "sheepfold/async/sync.h"

namespace sheepfold {

/// The seam for threads. Each runs one Scheduler and owns its objects; others reach those only by `post`.
///
/// A queue has no bound of its own. Every job stands for a request under way, and whoever admits requests
/// bounds those, so a thread that falls behind stops the reading of sockets and never blocks another.
class Thread {
public:
    using Job = std::move_only_function<void()>;

    virtual ~Thread() = default;
    /// From any thread. Jobs run in the order in which they were posted, and never inside this call.
    virtual void post(Job job) = 0;

    static Thread& current() { return Scheduler::current().thread(); }
    [[nodiscard]] bool is_current() const { return this == &current(); }
};

namespace detail {

template <typename Returned>
struct ResultOf {
    using Type = Returned;
    static constexpr bool kIsTask = false;
};

template <typename T>
struct ResultOf<Task<T>> {
    using Type = T;
    static constexpr bool kIsTask = true;
};

template <typename Work, typename T = ResultOf<std::invoke_result_t<Work&>>::Type>
Task<T> as_task(Work& work) {
    if constexpr (ResultOf<std::invoke_result_t<Work&>>::kIsTask) {
        Task<T> task = work();
        co_return co_await task;
    } else {
        co_return work();
    }
}

/// Lives in the coroutine that waits for it.
template <typename Work, typename T>
struct RemoteCall {
    Task<> run() {
        Task<T> task = as_task(work);
        if constexpr (std::is_void_v<T>) {
            co_await task;
        } else {
            result.emplace(co_await task);
        }
        caller.post([this] { waiter.wake(); });
    }

    Work& work;
    Thread& caller = Thread::current();
    std::optional<std::conditional_t<std::is_void_v<T>, bool, T>> result;
    Waiter waiter;
};

template <typename T>
struct Pending {
    std::optional<T> result;
    Condition ended;
};

template <typename T>
Task<> keep_result(Task<T> task, std::shared_ptr<Pending<T>> pending) {
    pending->result.emplace(co_await task);
    pending->ended.notify_all();
}

}  // namespace detail

/// Calls `work` on a thread, awaits it there if it is a task, and brings its result back. It may use the
/// caller's locals, since the caller waits meanwhile. Calls begin there in the order in which they were
/// started.
template <typename Work, typename T = detail::ResultOf<std::invoke_result_t<Work&>>::Type>
Task<T> run_on(Thread& thread, Work work) {
    static_assert(std::is_trivially_copyable_v<Work>, "g++ 12 mishandles other temporaries in a co_await");
    if (thread.is_current()) co_return co_await detail::as_task(work);
    detail::RemoteCall<Work, T> call{work};
    thread.post([&call] { spawn(call.run()); });
    co_await call.waiter;
    if constexpr (!std::is_void_v<T>) co_return std::move(*call.result);
}

/// None if the deadline comes first. The task then goes on by itself, so it must own all that it uses.
template <typename T>
Task<std::optional<T>> finish_by(Instant deadline, Task<T> task) {
    const auto pending = std::make_shared<detail::Pending<T>>();
    spawn(detail::keep_result(std::move(task), pending));
    while (!pending->result && now() < deadline) co_await pending->ended.wait_until(deadline);
    co_return std::move(pending->result);
}

}  // namespace sheepfold
