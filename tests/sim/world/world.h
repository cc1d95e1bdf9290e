#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "sim/world/dice.h"

namespace sheepfold::sim {

/// True time, and the events that are due in it. All that happens follows from the seed.
class World {
public:
    using Tracer = std::function<void(std::string_view line)>;

    /// The sheep's log goes to the tracer too, so only one world at a time may have one.
    explicit World(Seed seed, Tracer tracer = nullptr);
    World(const World&) = delete;
    World& operator=(const World&) = delete;
    ~World();

    /// Since the world began. No host's clock shows it.
    [[nodiscard]] Duration now() const { return now_; }
    Dice& dice() { return dice_; }

    /// Events run outside all hosts, so they may crash one. Those of one instant keep their order.
    void after(Duration delay, std::function<void()> event);
    /// Runs the next event, unless there is none up to `limit`.
    bool step(Duration limit = Duration::max());
    void run_for(Duration time);
    /// Looks after each event. False if `patience` ran out first.
    bool run_until(const std::function<bool()>& done, Duration patience);

    [[nodiscard]] bool tracing() const { return static_cast<bool>(tracer_); }
    template <typename... Args>
    void trace(fmt::format_string<Args...> format, Args&&... args) {
        if (tracing()) write_trace(fmt::format(format, std::forward<Args>(args)...));
    }

private:
    friend class Host;

    /// Plain data, since the heap moves it many times.
    struct Event {
        Duration time;
        std::uint64_t serial = 0;
        std::size_t action = 0;

        bool operator>(const Event& other) const {
            return time != other.time ? time > other.time : serial > other.serial;
        }
    };

    void write_trace(std::string_view text);

    Dice dice_;
    Tracer tracer_;
    Duration now_{};
    std::uint64_t next_serial_ = 0;
    std::vector<Event> heap_;
    std::vector<std::function<void()>> actions_;
    std::vector<std::size_t> free_actions_;
    /// The name of the host whose code runs.
    std::string_view speaker_;
};

}  // namespace sheepfold::sim
