#pragma once

#include <memory>
#include <optional>

#include "node/node.h"
#include "sim/world/disk.h"
#include "sim/world/group.h"

namespace sheepfold::sim {

/// A host with a disk, on which one sheep after another runs.
class Machine {
public:
    Machine(World& world, Fabric& fabric, GroupService& groups, std::string name, NodeConfig node_config);
    Machine(const Machine&) = delete;
    Machine& operator=(const Machine&) = delete;
    ~Machine();

    void start();
    void crash(Crash how = Crash::kill);
    /// As SIGTERM.
    void terminate();
    /// Replaces the disk with an empty one.
    void wipe();

    [[nodiscard]] bool running() const { return process_ != nullptr; }
    /// It runs, and takes clients.
    [[nodiscard]] bool started() const;
    /// How the last sheep ended, if it did so by itself.
    [[nodiscard]] const std::optional<Result<>>& exit() const { return exit_; }
    [[nodiscard]] volume::Volumes& volumes() const;
    [[nodiscard]] net::Handler& admin() const;
    [[nodiscard]] Disk& disk() const { return *disk_; }
    /// Keeps something until the process ends. It goes after the tasks and before the node.
    void keep(std::shared_ptr<void> thing);

    /// Takes effect at the next start.
    NodeConfig config;
    Host host;
    /// Clients and the operator stay away, since it may be on the other side of a forced recovery.
    bool shunned = false;

private:
    struct Process;

    Task<> live();

    Fabric& fabric_;
    GroupService& groups_;
    SimNetwork network_;
    std::unique_ptr<Disk> disk_;
    std::unique_ptr<Process> process_;
    std::optional<Result<>> exit_;
};

}  // namespace sheepfold::sim
