#include "sim/world/host.h"

#include <algorithm>

namespace sheepfold::sim {
namespace {

constexpr std::int64_t kMillion = 1'000'000;
constexpr WallTime kBeginning{std::chrono::sys_days(std::chrono::year(2026) / 3 / 1)};

}  // namespace

Host::Host(World& world, std::string name)
    : world_(world), name_(std::move(name)), uptime_at_start_(world.dice().between(1s, 1000h)) {
    threads_.emplace_back(*this, nullptr);
}

void Host::SimThread::post(Job job) {
    const Duration delay = host.hand_off_.most > 0s ? host.hand_off_.draw(host.world_.dice()) : 0s;
    jobs.emplace_back(host.world_.now() + delay, std::move(job));
}

void Host::SimThread::run() {
    const Scheduler::Scope scope(scheduler);
    while (!jobs.empty() && jobs.front().first <= host.world_.now()) {
        Job job = std::move(jobs.front().second);
        jobs.pop_front();
        job();
    }
    scheduler.run();
}

Thread& Host::start_thread() {
    if (threads_in_use_ == threads_.size()) threads_.emplace_back(*this, &threads_.front().scheduler);
    return threads_[threads_in_use_++];
}

void Host::stall_thread(std::size_t number, Duration time) {
    world_.trace("thread {} of {} stands still for {} ms", number, name_, time / 1ms);
    Duration& until = threads_.at(number).stalled_until;
    until = std::max(until, world_.now() + time);
}

std::size_t Host::tasks() const {
    std::size_t count = 0;
    for (const SimThread& thread : threads_) count += thread.scheduler.task_count();
    return count;
}

Instant Host::local_time(Duration true_time) const {
    return Instant(uptime_at_start_ + true_time + true_time * drift_per_million_ / kMillion);
}

Duration Host::true_time(Instant local) const {
    const Instant current = now();
    local = std::clamp(local, current, current + 1h);
    Duration time = world_.now() + (local - current) * kMillion / (kMillion + drift_per_million_);
    while (local_time(time) < local) ++time;
    return time;
}

WallTime Host::wall_time() const {
    return kBeginning + std::chrono::floor<WallTime::duration>(world_.now() + wall_skew_);
}

void Host::execute(const std::function<void()>& code, Thread* thread) {
    const Scheduler::Scope scope(
        (thread != nullptr ? static_cast<SimThread&>(*thread) : threads_.front()).scheduler);
    const std::string_view outer = std::exchange(world_.speaker_, name_);
    code();
    world_.speaker_ = outer;
    poke();
}

void Host::start(Task<> task, Thread* thread) {
    execute([&] { spawn(std::move(task)); }, thread);
}

void Host::resume() {
    paused_ = false;
    poke();
}

void Host::end_tasks(const std::function<void()>& clean_up) {
    paused_ = false;
    execute([&] {
        drop_tasks_and_jobs();
        clean_up();
        drop_tasks_and_jobs();
    });
    threads_in_use_ = 1;
}

void Host::drop_tasks_and_jobs() {
    threads_.front().scheduler.destroy_tasks();
    for (SimThread& thread : threads_) {
        const Scheduler::Scope scope(thread.scheduler);
        thread.jobs.clear();
        thread.stalled_until = {};
    }
}

Duration Host::next_turn(const SimThread& thread) const {
    Duration time = thread.jobs.empty() ? Duration::max() : thread.jobs.front().first;
    if (thread.scheduler.has_ready()) {
        time = world_.now();
    } else if (const auto deadline = thread.scheduler.next_deadline()) {
        time = std::min(time, true_time(*deadline));
    }
    return std::max(time, thread.stalled_until);
}

void Host::wake_at(Duration time) {
    time += lag_;
    if (time >= next_wake_) return;
    next_wake_ = time;
    world_.after(time - world_.now(), [this] {
        if (world_.now() == next_wake_) run();
    });
}

void Host::run() {
    Duration next = Duration::max();
    world_.speaker_ = name_;
    while (!paused_) {
        next = Duration::max();
        due_.clear();
        for (std::size_t number = 0; number < threads_in_use_; ++number) {
            const Duration turn = next_turn(threads_[number]);
            if (turn <= world_.now()) due_.push_back(&threads_[number]);
            next = std::min(next, turn);
        }
        if (due_.empty()) break;
        (due_.size() == 1 ? due_.front() : world_.dice().pick(due_))->run();
    }
    world_.speaker_ = {};
    next_wake_ = Duration::max();
    if (next != Duration::max()) wake_at(next);
}

}  // namespace sheepfold::sim
