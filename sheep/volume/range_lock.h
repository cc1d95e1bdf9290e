#pragma once

#include <cstdint>

#include "protocol/blocks.h"
#include "sheepfold/async/sync.h"

namespace sheepfold::volume {

/// Orders the requests that overlap on one VDI. Writes take effect in the order of their locks, so a repeated
/// one never undoes a later one. A read and a write never run at once, so no read sees a write that only some
/// holders have; but a write that is merely waiting, perhaps for long, holds up no read.
class RangeLock : public ListLink {
public:
    using Table = IntrusiveList<RangeLock>;
    enum class Kind : std::uint8_t { read, write };

    RangeLock(Table& table, Kind kind, std::uint32_t index, BlockRange range);
    RangeLock(const RangeLock&) = delete;
    RangeLock& operator=(const RangeLock&) = delete;
    ~RangeLock();

    /// For a write: ends when the overlapping writes before it are done.
    Task<> await_turn();
    /// Ends when the request may go to the holders.
    Task<> run();
    /// Nothing of the request is under way at the holders any more.
    void rest();

private:
    [[nodiscard]] bool overlaps(const RangeLock& other) const {
        return index_ == other.index_ && range_.overlaps(other.range_);
    }
    [[nodiscard]] bool has_earlier_write();
    [[nodiscard]] bool has_running_opposite();
    void wake_overlapping();

    Table& table_;
    Kind kind_;
    std::uint32_t index_;
    BlockRange range_;
    bool running_ = false;
    /// Whether any other lock has ever overlapped this one. Most never do, and so need no further search.
    bool contended_ = false;
    Condition may_look_;
};

}  // namespace sheepfold::volume
