#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string_view>
#include <vector>

#include "sheepfold/io/network.h"
#include "sheepfold/wire/frame.h"
#include "sim/world/host.h"

namespace sheepfold::sim {

/// How long a connection stays open after its other end has lost power.
inline constexpr Duration kKeepaliveTime = 10min;

/// A wire frame that is about to arrive.
struct Frame {
    const Host& from;
    const Host& to;
    wire::Header header;
    std::string_view head;
    /// It travels towards the side that connected.
    bool reply = false;
};

enum class Verdict : std::uint8_t {
    deliver,
    /// It waits, with all that follows on its connection, until the tap changes.
    hold,
    /// The connection is reset, and the frame is lost with it.
    reset,
};

class Connection;
class SimListener;

/// TCP between hosts. A cut link stalls its connections, which go on when it heals.
class Fabric {
public:
    /// Runs outside all hosts, so it may crash one or cut a link.
    using Tap = std::function<Verdict(const Frame&)>;

    explicit Fabric(World& world) : world_(world) {}
    Fabric(const Fabric&) = delete;
    Fabric& operator=(const Fabric&) = delete;

    void set_latency(Latency latency) { latency_ = latency; }
    /// Asks the new tap about held frames too.
    void set_tap(Tap tap);
    /// Words for frames in the trace. Those that get none are left out.
    void set_narrator(std::function<std::string(const Frame&)> narrator) { narrator_ = std::move(narrator); }

    /// In one direction.
    void cut(const Host& from, const Host& to) { cuts_.emplace(&from, &to); }
    /// In one direction, as a port with too small an MTU: a connection stalls at its first large write.
    void narrow(const Host& from, const Host& to) { narrow_.emplace(&from, &to); }
    void heal();
    [[nodiscard]] bool carries(const Host& from, const Host& to) const;
    void reset_connections(const Host& one, const Host& other);

    /// Call it before the host's streams are destroyed: its peers are then told nothing.
    void power_off(const Host& host);
    void power_on(const Host& host);

private:
    friend class Connection;
    friend class SimListener;
    friend class SimNetwork;

    Duration draw_delay() { return latency_.draw(world_.dice()); }
    [[nodiscard]] bool fits(const Host& from, const Host& to, std::size_t bytes) const;
    std::vector<std::shared_ptr<Connection>> connections();
    void retry_deliveries();

    World& world_;
    Latency latency_{.least = 30us, .most = 400us};
    std::shared_ptr<Tap> tap_;
    std::function<std::string(const Frame&)> narrator_;
    std::set<std::pair<const Host*, const Host*>> cuts_;
    std::set<std::pair<const Host*, const Host*>> narrow_;
    std::set<const Host*> powered_off_;
    std::map<Address, SimListener*> listeners_;
    /// Who last listened on each address.
    std::map<Address, const Host*> residents_;
    std::vector<std::weak_ptr<Connection>> connections_;
};

/// One host's way into the fabric.
class SimNetwork final : public Network {
public:
    SimNetwork(Fabric& fabric, Host& host) : fabric_(fabric), host_(host) {}

    Task<Result<std::unique_ptr<Listener>>> listen(Address address) override;
    Task<Result<std::unique_ptr<Stream>>> connect(Address address) override;

private:
    Fabric& fabric_;
    Host& host_;
};

}  // namespace sheepfold::sim
