#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "sheepfold/async/thread.h"
#include "sim/world/world.h"

namespace sheepfold::sim {

/// One machine's clock and threads. The dice decide which thread runs next, and when a job reaches it. It
/// must outlive the last step of its world.
class Host final : public Clock {
public:
    /// Leases allow for clocks that run 10% apart.
    static constexpr std::int64_t kMaxDriftPerMillion = 45'000;

    Host(World& world, std::string name);
    ~Host() override { drop_tasks_and_jobs(); }

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] World& world() const { return world_; }
    [[nodiscard]] Instant now() const override { return local_time(world_.now()); }
    [[nodiscard]] WallTime wall_time() const override;

    /// Only while no task sleeps.
    void set_drift(std::int64_t per_million) { drift_per_million_ = per_million; }
    void set_wall_skew(Duration skew) { wall_skew_ = skew; }

    Thread& first_thread() { return threads_.front(); }
    /// It lasts until `end_tasks`.
    Thread& start_thread();
    [[nodiscard]] std::size_t threads() const { return threads_in_use_; }
    /// That thread does not run for so long, while the others do.
    void stall_thread(std::size_t number, Duration time);
    /// How long a job may take to reach another thread.
    void set_hand_off(Latency latency) { hand_off_ = latency; }

    /// Runs `code` at once, on a thread of this host: by default the first. It may spawn tasks and wake them.
    void execute(const std::function<void()>& code, Thread* thread = nullptr);
    void start(Task<> task, Thread* thread = nullptr);
    /// Runs the world until the task ends. None if it has not within `patience`; it then goes on unwatched.
    template <typename T>
    std::optional<T> finish(Task<T> task, Duration patience = 60s) {
        const auto result = begin(std::move(task));
        world_.run_until([&] { return result->has_value(); }, patience);
        return std::move(*result);
    }
    /// Starts the task. Its result appears when it ends.
    template <typename T>
    std::shared_ptr<std::optional<T>> begin(Task<T> task, Thread* thread = nullptr) {
        auto result = std::make_shared<std::optional<T>>();
        start(keep_result(std::move(task), result), thread);
        return result;
    }
    /// Whoever wakes a coroutine of this host from outside it calls this.
    void poke() { wake_at(world_.now()); }

    /// As SIGSTOP and SIGCONT: the clock runs on.
    void pause() { paused_ = true; }
    void resume();
    /// As on a host that is short of CPU: its threads run this long after they were due.
    void set_lag(Duration lag) { lag_ = lag; }
    [[nodiscard]] std::size_t tasks() const;
    [[nodiscard]] bool paused() const { return paused_; }
    /// Ends all tasks where they stand, then lets `clean_up` destroy what they used.
    void end_tasks(const std::function<void()>& clean_up);

private:
    struct SimThread final : Thread {
        SimThread(Host& owner, Scheduler* first) : host(owner), scheduler(owner, this, first) {}
        void post(Job job) override;
        void run();

        Host& host;
        Scheduler scheduler;
        /// With the true time of their arrival.
        std::deque<std::pair<Duration, Job>> jobs;
        Duration stalled_until{};
    };

    template <typename T>
    static Task<> keep_result(Task<T> task, std::shared_ptr<std::optional<T>> result) {
        T value = co_await task;
        result->emplace(std::move(value));
    }

    [[nodiscard]] Instant local_time(Duration true_time) const;
    [[nodiscard]] Duration true_time(Instant local) const;
    /// In true time.
    [[nodiscard]] Duration next_turn(const SimThread& thread) const;
    void drop_tasks_and_jobs();
    void wake_at(Duration time);
    void run();

    World& world_;
    std::string name_;
    Duration uptime_at_start_;
    std::int64_t drift_per_million_ = 0;
    Duration wall_skew_{};
    Duration lag_{};
    bool paused_ = false;
    Duration next_wake_ = Duration::max();
    Latency hand_off_{};
    std::deque<SimThread> threads_;
    std::size_t threads_in_use_ = 1;
    std::vector<SimThread*> due_;
};

}  // namespace sheepfold::sim
