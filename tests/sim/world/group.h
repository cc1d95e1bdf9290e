#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "control/group/group.h"
#include "sim/world/network.h"

namespace sheepfold::sim {

/// Group messaging for all hosts. A member is reported to those that it can exchange packets with.
class GroupService {
public:
    explicit GroupService(Fabric& fabric) : fabric_(fabric) {}

    /// The driver of one process. Destroying it is that process's end.
    std::unique_ptr<group::Group> driver(Host& host);
    /// As when a host's Corosync is stopped: it and the others lose sight of each other, although all run.
    void set_hidden(const Host& host, bool hidden);
    /// Call it when links are cut or healed.
    void review();

    /// As the local driver does. Corosync never proves a death.
    bool proves_death = true;
    /// Of each report.
    Latency delay{.least = 100us, .most = 5ms};

private:
    class Driver;

    [[nodiscard]] bool sees(const Host& observer, const Host& other) const;

    Fabric& fabric_;
    std::map<StartId, Driver*> members_;
    std::set<const Host*> hidden_;
};

}  // namespace sheepfold::sim
