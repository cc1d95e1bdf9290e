#pragma once

#include <functional>
#include <optional>
#include <string>

#include "mapping/driver.h"
#include "mapping/records.h"

/// `vdi map`. The kernel sends a device's requests straight to the sheep, on a socket that connection.h
/// prepares and driver.h hands over. The mapper only replaces that socket when it ends, so I/O outlives it.
namespace sheepfold::collie::mapping {

/// A request on a lost connection is sent again within this time of the next one.
inline constexpr Duration kRepeatInterval = 3s;

/// Keeps one device connected, and as large as its VDI.
class Mapper {
public:
    using Log = std::function<void(const std::string&)>;

    /// Without a connection, it takes the device over from whatever connection the kernel has.
    Mapper(Driver& driver, const Mapping& mapping, std::optional<Connection> connection, Log log)
        : driver_(driver), mapping_(mapping), connection_(std::move(connection)), log_(std::move(log)) {}

    /// Until the device is unmapped, or `stop` becomes readable. Without the seat, it first waits for that.
    void run(Descriptor seat, const Descriptor& stop);

private:
    using Clock = wire::Deadline::clock;

    void reconnect();
    /// False if the device has been disconnected.
    bool tend();
    [[nodiscard]] bool is_safe_to_resize();
    [[nodiscard]] Duration pause() const;
    /// Leaves out a repeat.
    void say(const std::string& news);

    Driver& driver_;
    const Mapping& mapping_;
    std::optional<Connection> connection_;
    Log log_;
    Clock::time_point changed_at_ = Clock::now();
    std::optional<std::uint64_t> completed_at_last_look_;
    std::string last_news_;
};

}  // namespace sheepfold::collie::mapping
