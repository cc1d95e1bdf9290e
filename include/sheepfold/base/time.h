#pragma once

#include <chrono>

namespace sheepfold {

using namespace std::chrono_literals;

/// Time since boot, suspension included. Instants of two hosts are never compared.
struct BootClock {
    using duration = std::chrono::nanoseconds;
};

using Duration = BootClock::duration;
using Instant = std::chrono::time_point<BootClock>;
/// Calendar time, for people and for breaking ties. No promise depends on it.
using WallTime = std::chrono::sys_time<std::chrono::microseconds>;

}  // namespace sheepfold
