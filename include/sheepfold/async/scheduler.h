#pragma once

#include <coroutine>
#include <map>
#include <optional>

#include "sheepfold/async/list.h"
#include "sheepfold/async/task.h"
#include "sheepfold/base/time.h"

namespace sheepfold {

/// The seam for time.
class Clock {
public:
    virtual ~Clock() = default;
    [[nodiscard]] virtual Instant now() const = 0;
    [[nodiscard]] virtual WallTime wall_time() const = 0;
};

class Thread;
class Waiter;

/// Runs the coroutines of one thread, one at a time. The event loop or the simulator drives it.
class Scheduler {
public:
    /// The tasks of a simulated process must end in the order of their ages, whichever thread they are on. So
    /// those of its other threads are listed with the `first`.
    explicit Scheduler(const Clock& clock, Thread* thread = nullptr, Scheduler* first = nullptr)
        : clock_(clock), thread_(thread), roots_(first != nullptr ? first->roots_ : own_roots_) {}
    Scheduler(const Scheduler&) = delete;
    Scheduler& operator=(const Scheduler&) = delete;
    ~Scheduler() { destroy_tasks(); }

    /// Makes a scheduler the current one of this thread while it lives.
    class Scope {
    public:
        explicit Scope(Scheduler& scheduler);
        Scope(const Scope&) = delete;
        Scope& operator=(const Scope&) = delete;
        ~Scope();

    private:
        Scheduler* outer_;
    };

    static Scheduler& current();

    /// Resumes coroutines, those whose deadline has passed included, until all of them wait.
    void run();
    [[nodiscard]] bool has_ready() const { return !ready_.empty(); }
    [[nodiscard]] std::optional<Instant> next_deadline() const;
    /// Those that were spawned and have not ended.
    [[nodiscard]] std::size_t task_count() const { return task_count_; }
    [[nodiscard]] const Clock& clock() const { return clock_; }
    [[nodiscard]] Thread& thread() const;
    /// Ends every spawned task where it stands, newest first, as the death of a process would.
    void destroy_tasks();

private:
    friend class Waiter;
    friend void spawn(Task<> task);
    struct Root;
    struct RootPromise;

    static Root run_detached(Task<> task);

    const Clock& clock_;
    Thread* thread_;
    IntrusiveList<Waiter> ready_;
    IntrusiveList<ListLink> own_roots_;
    IntrusiveList<ListLink>& roots_;
    std::size_t task_count_ = 0;
    std::multimap<Instant, Waiter*> deadlines_;
};

/// Awaiting this suspends until `wake` or the deadline.
class Waiter : public ListLink {
public:
    Waiter() = default;
    Waiter(IntrusiveList<Waiter>* queue, std::optional<Instant> deadline)
        : queue_(queue), deadline_(deadline) {}
    ~Waiter() { cancel_deadline(); }

    /// Queues the coroutine behind those that are ready. It never runs inside this call.
    void wake();

    static bool await_ready() { return false; }
    void await_suspend(std::coroutine_handle<> handle);
    static void await_resume() {}

private:
    friend class Scheduler;

    void cancel_deadline();

    IntrusiveList<Waiter>* queue_ = nullptr;
    std::optional<Instant> deadline_;
    std::multimap<Instant, Waiter*>::iterator timer_;
    bool timer_set_ = false;
    Scheduler* scheduler_ = nullptr;
    std::coroutine_handle<> handle_;
};

/// Starts a task at once and lets it run on its own, on the current scheduler.
void spawn(Task<> task);

inline Instant now() {
    return Scheduler::current().clock().now();
}

inline WallTime wall_time() {
    return Scheduler::current().clock().wall_time();
}

inline Waiter sleep_for(Duration time) {
    return {nullptr, now() + time};
}

/// Lets everything else that is ready run first, which is how work gathers into batches.
inline Waiter yield() {
    return {nullptr, Instant::min()};
}

/// Lets in what the kernel has ready too. Long work that never waits would hold up requests and heartbeats.
inline Waiter breathe() {
    return sleep_for(Duration(1));
}

}  // namespace sheepfold
