#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <thread>

namespace sheepfold::collie {

/// Holds the threads that share it to a number of bytes a second.
class Pacer {
public:
    /// 0 is no limit.
    explicit Pacer(std::uint64_t bytes_a_second) : rate_(bytes_a_second) {}

    [[nodiscard]] bool is_limited() const { return rate_ != 0; }

    /// Returns once that many more may move.
    void take(std::uint64_t bytes) {
        if (rate_ == 0) return;
        const std::chrono::duration<double> cost(static_cast<double>(bytes) / static_cast<double>(rate_));
        std::unique_lock lock(mutex_);
        free_at_ =
            std::max(free_at_, Clock::now() - kBurst) + std::chrono::duration_cast<Clock::duration>(cost);
        const Clock::time_point mine = free_at_;
        lock.unlock();
        std::this_thread::sleep_until(mine);
    }

private:
    using Clock = std::chrono::steady_clock;
    static constexpr std::chrono::milliseconds kBurst{50};

    std::uint64_t rate_;
    std::mutex mutex_;
    Clock::time_point free_at_;
};

}  // namespace sheepfold::collie
