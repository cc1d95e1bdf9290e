#pragma once

#include <algorithm>
#include <utility>

#include "control/catalog/controls.h"

namespace sheepfold::volume {

/// Holds a VDI to its limits, by saying when each request may be answered. The request itself is not delayed:
/// a write that lay in wait could land after its guest has moved on. Does no I/O.
class Throttle {
public:
    /// A VDI that has been idle may go ahead of its limits by so much.
    static constexpr Duration kBurst = 200ms;

    /// How far the VDI is ahead of each limit. It goes along when the VDI changes hands.
    struct Debt {
        Duration requests{};
        Duration bytes{};
    };

    Instant charge(const catalog::Limits& limits, std::uint64_t bytes, Instant now) {
        adopt(limits, now);
        if (limits.iops != 0) requests_paid_at_ += Duration(1s) / limits.iops;
        if (limits.bandwidth != 0) bytes_paid_at_ += Duration(1s) * bytes / limits.bandwidth;
        return std::max(requests_paid_at_, bytes_paid_at_);
    }

    [[nodiscard]] Debt debt(Instant now) const {
        return {.requests = std::max(requests_paid_at_, now - kBurst) - now,
                .bytes = std::max(bytes_paid_at_, now - kBurst) - now};
    }

    void take_over(const catalog::Limits& limits, const Debt& debt, Instant now) {
        adopt(limits, now);
        requests_paid_at_ = std::max(requests_paid_at_, now + debt.requests);
        bytes_paid_at_ = std::max(bytes_paid_at_, now + debt.bytes);
    }

private:
    void adopt(const catalog::Limits& limits, Instant now) {
        if (std::exchange(limits_, limits) != limits) requests_paid_at_ = bytes_paid_at_ = Instant::min();
        requests_paid_at_ = std::max(requests_paid_at_, now - kBurst);
        bytes_paid_at_ = std::max(bytes_paid_at_, now - kBurst);
    }

    catalog::Limits limits_;
    Instant requests_paid_at_ = Instant::min();
    Instant bytes_paid_at_ = Instant::min();
};

}  // namespace sheepfold::volume
