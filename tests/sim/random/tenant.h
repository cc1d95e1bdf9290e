#pragma once

#include <array>

#include "sim/cluster/cluster.h"
#include "sim/stamp.h"

namespace sheepfold::sim {

/// Guests and an operator with VDIs of their own, which they know by id.
///
/// One guest writes a counter to several VDIs in turn, so any snapshot of them at one instant shows it at
/// most one apart. Clients of every node write to another VDI, whose lock keeps changing hands. The operator
/// also renames, trashes, limits and protects. It must outlive the cluster's tasks, and nothing may destroy
/// data.
class Tenant {
public:
    explicit Tenant(Cluster& cluster) : cluster_(cluster), dice_(cluster.world.dice()) {}

    Result<> start();
    /// Starts nothing more. Fails unless the writes under way end in time.
    Result<> stop();
    /// On a calm cluster. Deletes its VDIs too.
    Result<> check();

private:
    static constexpr std::size_t kGroupSize = 3;
    static constexpr std::uint64_t kFencedBlocks = 4;
    using Contents = std::array<Stamp, kFencedBlocks>;

    struct Write;
    struct GroupOrder {
        /// Writes of the guest that had been answered when it was given.
        std::uint64_t writes_before = 0;
        std::shared_ptr<std::optional<wire::Reply>> reply;
    };

    /// `then` runs outside all hosts, and is told whether the write was answered.
    void write(std::string vdi, std::uint64_t block,
               const std::function<Stamp(std::size_t machine)>& stamp_for, std::function<void(bool)> then);
    Task<> carry_out(Machine& machine, std::string vdi, std::uint64_t block, Stamp stamp,
                     std::function<void(bool)> then);
    void write_counter();
    void write_fenced();
    void give_orders();
    void change_lock();
    void meddle(const std::string& vdi);
    std::shared_ptr<std::optional<wire::Reply>> send(wire::Method method,
                                                     const google::protobuf::MessageLite& request);
    Result<> order(wire::Method method, const google::protobuf::MessageLite& request);

    Result<Contents> read(const std::string& name);
    Result<> check_group(const std::string& suffix, std::uint64_t least_writes, bool must_exist);
    Result<> check_fence();

    Cluster& cluster_;
    Dice& dice_;
    /// As @ID.
    std::array<std::string, kGroupSize> group_;
    std::string fenced_;
    std::uint64_t counter_writes_ = 0;
    std::uint64_t fenced_writes_ = 0;
    std::vector<GroupOrder> group_orders_;
    std::vector<std::shared_ptr<std::optional<wire::Reply>>> orders_;
    unsigned writes_under_way_ = 0;
    bool stopping_ = false;
    Result<> verdict_;
};

}  // namespace sheepfold::sim
