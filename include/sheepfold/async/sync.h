#pragma once

#include <cstdint>
#include <utility>

#include "sheepfold/async/scheduler.h"

namespace sheepfold {

/// Wakes coroutines when something may have changed. They wait in a loop and look for themselves.
class Condition {
public:
    Waiter wait() { return {&waiters_, std::nullopt}; }
    Waiter wait_until(Instant deadline) { return {&waiters_, deadline}; }
    Waiter wait_for(Duration time) { return wait_until(now() + time); }

    void notify_all() {
        while (!waiters_.empty()) waiters_.front().wake();
    }

private:
    IntrusiveList<Waiter> waiters_;
};

/// Bounds how much of something is in use. Requests are served in order.
class Semaphore {
public:
    /// Gives its amount back when destroyed.
    class Permit {
    public:
        Permit() = default;
        Permit(Permit&& other) noexcept
            : owner_(std::exchange(other.owner_, nullptr)), amount_(other.amount_) {}
        Permit& operator=(Permit&& other) noexcept {
            std::swap(owner_, other.owner_);
            std::swap(amount_, other.amount_);
            return *this;
        }
        ~Permit();

    private:
        friend class Semaphore;
        Permit(Semaphore* owner, std::uint64_t amount) : owner_(owner), amount_(amount) {}

        Semaphore* owner_ = nullptr;
        std::uint64_t amount_ = 0;
    };

    explicit Semaphore(std::uint64_t capacity) : capacity_(capacity) {}

    /// An amount above the capacity counts as all of it.
    Task<Permit> acquire(std::uint64_t amount = 1);
    [[nodiscard]] std::uint64_t in_use() const { return in_use_; }

private:
    struct Turn : ListLink {
        Condition may_look;
    };

    void wake_next();

    std::uint64_t capacity_;
    std::uint64_t in_use_ = 0;
    IntrusiveList<Turn> turns_;
};

/// Counts work under way, so that someone can wait for all of it to end.
class Gate {
public:
    class Pass {
    public:
        explicit Pass(Gate& gate) : gate_(&gate) { ++gate.inside_; }
        Pass(Pass&& other) noexcept : gate_(std::exchange(other.gate_, nullptr)) {}
        Pass& operator=(Pass&&) = delete;
        ~Pass() {
            if (gate_ != nullptr && --gate_->inside_ == 0) gate_->emptied_.notify_all();
        }

    private:
        Gate* gate_;
    };

    [[nodiscard]] bool empty() const { return inside_ == 0; }
    Task<> drained();
    /// False if the deadline came first.
    Task<bool> drained_by(Instant deadline);

private:
    std::size_t inside_ = 0;
    Condition emptied_;
};

}  // namespace sheepfold
