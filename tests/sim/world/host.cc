#include "sim/world/host.h"

#include <algorithm>

namespace sheepfold::sim {
namespace {

constexpr std::int64_t kMillion = 1'000'000;
constexpr WallTime kBeginning{std::chrono::sys_days(std::chrono::year(2026) / 3 / 1)};

}  // namespace

Host::Host(World& world, std::string name)
    : world_(world), name_(std::move(name)), uptime_at_start_(world.dice().between(1s, 1000h)) {}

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

void Host::execute(const std::function<void()>& code) {
    const Scheduler::Scope scope(scheduler_);
    const std::string_view outer = std::exchange(world_.speaker_, name_);
    code();
    world_.speaker_ = outer;
    poke();
}

void Host::start(Task<> task) {
    execute([&] { spawn(std::move(task)); });
}

void Host::resume() {
    paused_ = false;
    poke();
}

void Host::end_tasks(const std::function<void()>& clean_up) {
    paused_ = false;
    execute([&] {
        scheduler_.destroy_tasks();
        clean_up();
        scheduler_.destroy_tasks();
    });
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
    if (!paused_) {
        world_.speaker_ = name_;
        scheduler_.run();
        world_.speaker_ = {};
    }
    next_wake_ = Duration::max();
    if (const auto deadline = scheduler_.next_deadline(); deadline && !paused_) wake_at(true_time(*deadline));
}

}  // namespace sheepfold::sim
