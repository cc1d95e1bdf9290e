#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "control/membership/epoch_log.h"
#include "sim/cluster/machine.h"
#include "sim/cluster/operator.h"

namespace sheepfold::sim {

/// Machines, the network between them and an operator, in one world. Machine i is in zone i, on port 7000 +
/// i.
class Cluster {
public:
    Cluster(Seed seed, World::Tracer tracer);

    /// It is not started yet.
    Machine& add_machine();
    [[nodiscard]] Address address(std::size_t machine) const { return machines.at(machine).config.address; }
    /// At random, of those that are not shunned.
    Machine& pick_machine();
    /// Starts all machines, formats them and waits for calm.
    Result<> form(const admin::pb::Format& format);
    /// As `collie cluster wait`, through every machine that runs: they are all members of one serving epoch,
    /// and nothing is left to copy or free.
    Result<> await_calm(Duration patience = 60s);
    /// As `collie vdi encode`, for every coded VDI and snapshot.
    Result<> encode_all(Duration patience = 60s);
    /// Runs the world until `check` passes, or fails as it last did.
    Result<> poll(const std::function<Result<>()>& check, Duration patience);

    /// In one direction.
    void cut(std::size_t from, std::size_t to);
    /// From all other machines, in both directions. The operator still reaches it.
    void isolate(std::size_t machine);
    void heal();

    World world;
    Fabric fabric{world};
    GroupService groups{fabric};
    Operator admin{world, fabric};
    std::deque<Machine> machines;
    /// Some VDI may be coded, so it is not at rest until that is encoded.
    bool has_codes = false;

private:
    Result<> check_calm();
};

/// The node that has started on a disk, if any has.
std::optional<NodeId> node_on(const Disk& disk);
/// The epoch records on a disk, oldest first.
std::vector<membership::RecordPointer> records_on(const Disk& disk);
/// The last record that the machine has of an epoch in which it was a member, or null.
membership::RecordPointer last_membership(const Machine& machine);

}  // namespace sheepfold::sim
