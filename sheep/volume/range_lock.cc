#include "volume/range_lock.h"

namespace sheepfold::volume {

RangeLock::RangeLock(Table& table, Kind kind, std::uint32_t index, BlockRange range)
    : table_(table), kind_(kind), index_(index), range_(range) {
    for (RangeLock& other : table_) {
        if (overlaps(other)) contended_ = other.contended_ = true;
    }
    table_.push_back(*this);
}

RangeLock::~RangeLock() {
    unlink();
    wake_overlapping();
}

bool RangeLock::has_earlier_write() {
    for (const RangeLock& other : table_) {
        if (&other == this) break;
        if (other.kind_ == Kind::write && overlaps(other)) return true;
    }
    return false;
}

bool RangeLock::has_running_opposite() {
    for (const RangeLock& other : table_) {
        if (other.running_ && other.kind_ != kind_ && overlaps(other)) return true;
    }
    return false;
}

Task<> RangeLock::await_turn() {
    while (contended_ && has_earlier_write()) co_await may_look_.wait();
}

Task<> RangeLock::run() {
    // A write shuts out new reads at once, or a stream of them would starve it.
    running_ = kind_ == Kind::write;
    while (contended_ && has_running_opposite()) co_await may_look_.wait();
    running_ = true;
}

void RangeLock::rest() {
    if (std::exchange(running_, false)) wake_overlapping();
}

void RangeLock::wake_overlapping() {
    if (!contended_) return;
    // Waking a whole queue of writes to one block at each release would take quadratic time.
    bool blocked = kind_ == Kind::read;
    for (RangeLock& other : table_) {
        if (&other == this || !overlaps(other)) continue;
        if (other.kind_ == Kind::read || other.running_ || !blocked) other.may_look_.notify_all();
        blocked |= other.kind_ == Kind::write && other.range_.first <= range_.first &&
                   other.range_.end() >= range_.end();
    }
}

}  // namespace sheepfold::volume
