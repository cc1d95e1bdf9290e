#pragma once

#include <memory>
#include <optional>

#include "node/node.h"
#include "sim/world/folders.h"
#include "sim/world/group.h"

namespace sheepfold::sim {

/// A host with disks, on which one sheep after another runs.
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
    /// Replaces all disks with empty ones.
    void wipe();
    /// Mounts an empty disk, and names it to the next sheep.
    Disk& add_disk(std::uint64_t size = kMinStoreBytes, const std::string& disk_class = {});

    [[nodiscard]] bool running() const { return process_ != nullptr; }
    /// It runs, and takes clients.
    [[nodiscard]] bool started() const;
    /// How the last sheep ended, if it did so by itself.
    [[nodiscard]] const std::optional<Result<>>& exit() const { return exit_; }
    [[nodiscard]] volume::Volumes& volumes() const;
    [[nodiscard]] api::Context& management() const;
    /// The sheep's own directory.
    [[nodiscard]] Disk& disk() const { return *folders_->all().front(); }
    [[nodiscard]] SimFolders& folders() const { return *folders_; }
    /// Keeps something until the process ends. It goes after the tasks and before the node.
    void keep(std::shared_ptr<void> thing);

    /// Takes effect at the next start.
    NodeConfig config;
    Host host;
    /// Clients and the operator stay away, since it may be on the other side of a forced recovery.
    bool shunned = false;
    /// Those of its first disks, as it was built.
    std::vector<std::string> classes;

private:
    struct Process;

    Task<> live();

    Fabric& fabric_;
    GroupService& groups_;
    SimNetwork network_;
    std::unique_ptr<SimFolders> folders_;
    std::unique_ptr<Process> process_;
    std::optional<Result<>> exit_;
};

}  // namespace sheepfold::sim
