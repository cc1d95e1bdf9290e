#pragma once

#include <atomic>

#include "sheepfold/async/scheduler.h"
#include "sheepfold/base/ids.h"

namespace sheepfold::membership {

/// Until when this node may serve an epoch. It is the one thing that data threads read while the control
/// thread changes it: a beat that says "I have stopped" must be true when it leaves, however far behind they
/// are.
class Lease {
public:
    [[nodiscard]] bool covers(Epoch epoch) const {
        const Instant until = end_.load(std::memory_order_acquire);
        return epoch_.load(std::memory_order_relaxed) == epoch && now() < until;
    }
    [[nodiscard]] Instant end() const { return end_.load(std::memory_order_relaxed); }

    /// Whoever sees the new end sees the new epoch too. An earlier epoch's lease is revoked first.
    void grant(Epoch epoch, Instant until) {
        epoch_.store(epoch, std::memory_order_relaxed);
        end_.store(until, std::memory_order_release);
    }
    void revoke() { end_ = Instant::min(); }

private:
    std::atomic<Epoch> epoch_;
    std::atomic<Instant> end_ = Instant::min();
};

}  // namespace sheepfold::membership
