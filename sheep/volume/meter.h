#pragma once

#include <array>

#include "base/tally.h"

namespace sheepfold::volume {

/// Zeroing counts as a write of no bytes.
enum class Direction : std::uint8_t { read, write };

/// The requests that have ended in each of the last few slots of time.
template <std::size_t Slots>
class RecentLoad {
public:
    static constexpr Duration kSlot = 10s;

    struct Load {
        std::uint64_t requests = 0;
        Duration total_time{};
    };

    void add(Instant end, Direction direction, Duration time) {
        const std::int64_t number = end.time_since_epoch() / kSlot;
        Slot& slot = slots_[number % Slots];
        if (slot.number != number) slot = {.number = number};
        Load& load = slot.loads[static_cast<std::size_t>(direction)];
        ++load.requests;
        load.total_time += time;
    }

    /// Age 0 is the slot that `moment` is in.
    [[nodiscard]] Load at(Instant moment, std::int64_t age, Direction direction) const {
        const std::int64_t number = moment.time_since_epoch() / kSlot - age;
        if (number < 0 || slots_[number % Slots].number != number) return {};
        return slots_[number % Slots].loads[static_cast<std::size_t>(direction)];
    }

    /// How much of its slot has passed.
    static Duration within_slot(Instant moment) { return moment.time_since_epoch() % kSlot; }

private:
    struct Slot {
        std::int64_t number = -1;
        std::array<Load, 2> loads{};
    };

    std::array<Slot, Slots> slots_{};
};

/// What the clients of one gateway have asked of one VDI.
struct Meter {
    Tally reads;
    Tally writes;
    /// The part of their time that they were held to a limit.
    Duration throttled{};
    RecentLoad<2> recent;
};

/// An hour.
inline constexpr std::size_t kHistorySlots = 360;
using History = RecentLoad<kHistorySlots>;

}  // namespace sheepfold::volume
