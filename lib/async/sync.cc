#include "sheepfold/async/sync.h"

#include <algorithm>

namespace sheepfold {

Semaphore::Permit::~Permit() {
    if (owner_ == nullptr) return;
    owner_->in_use_ -= amount_;
    owner_->wake_next();
}

Task<Semaphore::Permit> Semaphore::acquire(std::uint64_t amount) {
    amount = std::min(amount, capacity_);
    Turn turn;
    turns_.push_back(turn);
    while (&turns_.front() != &turn || in_use_ + amount > capacity_) co_await turn.may_look.wait();
    turn.unlink();
    in_use_ += amount;
    wake_next();
    co_return Permit(this, amount);
}

void Semaphore::wake_next() {
    if (!turns_.empty()) turns_.front().may_look.notify_all();
}

Task<> Gate::drained() {
    while (inside_ > 0) co_await emptied_.wait();
}

Task<bool> Gate::drained_by(Instant deadline) {
    while (inside_ > 0 && now() < deadline) co_await emptied_.wait_until(deadline);
    co_return inside_ == 0;
}

}  // namespace sheepfold
