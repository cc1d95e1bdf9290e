#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "sheepfold/async/thread.h"
#include "sheepfold/base/error.h"
#include "sheepfold/io/descriptor.h"

struct io_uring;
struct io_uring_sqe;

namespace sheepfold {

/// Drives the thread that made it from an io_uring, with one system call a turn.
class EventLoop final : public Clock, public Thread {
public:
    /// One request to the kernel: prepare `entry()`, then await `finished()`, with no suspension between.
    class Operation {
    public:
        /// g++ 12 would copy a Waiter that a function returns by reference.
        struct Completion : std::suspend_always {
            Waiter* waiter;
            void await_suspend(std::coroutine_handle<> handle) const { waiter->await_suspend(handle); }
        };

        explicit Operation(EventLoop& loop);
        [[nodiscard]] io_uring_sqe* entry() const { return entry_; }
        Completion finished();
        /// A count or descriptor, or a negated errno.
        [[nodiscard]] int result() const { return result_; }
        /// Nothing was done and nothing is wrong, so the request is to be made again.
        [[nodiscard]] bool interrupted() const;

    private:
        friend class EventLoop;

        EventLoop& loop_;
        io_uring_sqe* entry_;
        Waiter waiter_;
        int result_ = 0;
        bool on_disk_ = false;
    };

    static Result<std::unique_ptr<EventLoop>> create();
    /// Starts a thread whose loop runs until the process ends.
    static Result<EventLoop*> start_thread(const std::string& name);
    static EventLoop& current() { return static_cast<EventLoop&>(Thread::current()); }
    ~EventLoop() override;

    void post(Job job) override;

    /// Returns when `main` has ended. Other tasks stay suspended, and the kernel may still use their memory.
    void run(Task<> main);
    Task<> until_readable(int descriptor);
    /// `events` are those of poll(2). An error or a hang-up ends the wait too.
    Task<> until_event(int descriptor, unsigned events);

    [[nodiscard]] Instant now() const override;
    [[nodiscard]] WallTime wall_time() const override;

private:
    EventLoop(std::unique_ptr<io_uring> ring, Descriptor doorbell);

    void listen_for_jobs();
    void run_jobs();

    /// False if nothing has completed by then.
    bool poll_until(Instant end);
    void sleep_until(Instant end);
    void idle_until(Instant end);
    void wait_for_completions();

    std::unique_ptr<io_uring> ring_;

    std::size_t disk_operations_ = 0;
    /// How many waits in a row have been short enough to poll through.
    std::uint64_t short_waits_ = 0;
    Instant poll_again_at_;

    /// An eventfd by which `post` wakes the loop, but only if it sleeps.
    Descriptor doorbell_;
    std::atomic<bool> sleeping_ = false;
    std::atomic<bool> has_jobs_ = false;
    std::mutex jobs_mutex_;
    std::vector<Job> jobs_;
    std::vector<Job> running_jobs_;

    Scheduler scheduler_{*this, this};
    Scheduler::Scope scope_{scheduler_};
};

}  // namespace sheepfold
