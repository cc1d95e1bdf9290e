#include "sim/world/world.h"

#include <algorithm>

#include "base/log.h"

namespace sheepfold::sim {

World::World(Seed seed, Tracer tracer) : dice_(seed), tracer_(std::move(tracer)) {
    if (!tracing()) return;
    log::set_sink(log::Level::debug, [this](log::Level, std::string_view text) { write_trace(text); });
}

World::~World() {
    if (tracing()) log::set_sink(log::Level::info, nullptr);
}

void World::after(Duration delay, std::function<void()> event) {
    if (free_actions_.empty()) {
        free_actions_.push_back(actions_.size());
        actions_.emplace_back();
    }
    actions_[free_actions_.back()] = std::move(event);
    heap_.push_back({.time = now_ + delay, .serial = next_serial_++, .action = free_actions_.back()});
    free_actions_.pop_back();
    std::ranges::push_heap(heap_, std::greater<>());
}

bool World::step(Duration limit) {
    if (heap_.empty() || heap_.front().time > limit) return false;
    std::ranges::pop_heap(heap_, std::greater<>());
    const Event event = heap_.back();
    heap_.pop_back();
    now_ = event.time;
    const std::function<void()> action = std::exchange(actions_[event.action], nullptr);
    free_actions_.push_back(event.action);
    action();
    return true;
}

void World::run_for(Duration time) {
    run_until([] { return false; }, time);
}

bool World::run_until(const std::function<bool()>& done, Duration patience) {
    const Duration limit = now_ + patience;
    while (!done()) {
        if (step(limit)) continue;
        now_ = limit;
        return false;
    }
    return true;
}

void World::write_trace(std::string_view text) {
    const auto microseconds = now_ / 1us;
    tracer_(fmt::format("{:4}.{:06} {:<4} {}", microseconds / 1'000'000, microseconds % 1'000'000, speaker_,
                        text));
}

}  // namespace sheepfold::sim
