#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sheepfold/base/error.h"
#include "sheepfold/base/time.h"
#include "sheepfold/io/descriptor.h"

namespace sheepfold::collie::mapping {

inline constexpr std::uint64_t kDeviceSectorBytes = 512;

/// /dev/nbdN, as /sys and /proc show it. A device that is gone reads as empty.
struct Device {
    std::uint32_t index = 0;

    static std::vector<Device> all();

    [[nodiscard]] std::string name() const { return "nbd" + std::to_string(index); }
    [[nodiscard]] std::string path() const { return "/dev/" + name(); }
    [[nodiscard]] std::string backend() const;
    [[nodiscard]] std::uint64_t size() const;
    [[nodiscard]] bool is_read_only() const;
    [[nodiscard]] bool is_idle() const;
    /// Reads and writes, since the boot.
    [[nodiscard]] std::uint64_t completed_requests() const;

    /// How often the kernel looks whether a request's connection has been replaced, and sends it again.
    void set_repeat_interval(Duration interval) const;
    /// Makes udev look at it again.
    void announce() const;
    /// Fails if it is in use. Nobody can mount it while the result is held.
    [[nodiscard]] Result<Descriptor> reserve() const;

    auto operator<=>(const Device&) const = default;
};

}  // namespace sheepfold::collie::mapping
