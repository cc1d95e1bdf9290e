#pragma once

#include "sim/checks/inventory.h"
#include "sim/scenarios/story.h"

namespace sheepfold::sim {

/// A Story with an operator who has more than one VDI. Orders go through node `desk`.
class Site : public testing::Test, public Story {
protected:
    static constexpr Stamp kEio = UINT64_MAX;
    static constexpr Stamp kNoAnswer = UINT64_MAX - 1;

    static constexpr Blocks object(std::uint64_t index) {
        return {.first = index * kBlocksPerObject, .count = kBlocksPerObject};
    }
    static constexpr Blocks block(std::uint64_t index, std::uint64_t within = 0) {
        return {.first = index * kBlocksPerObject + within};
    }

    /// Nodes that store, and then gateways.
    Result<> begin_with(std::size_t stores, std::size_t gateways, unsigned copies, unsigned min_copies);

    Result<> order(wire::Method method, const google::protobuf::MessageLite& request);
    Result<> snapshot(const std::string& vdi, const std::string& tag);
    Result<> clone(const std::string& snapshot, const std::string& name);
    Result<> flatten(const std::string& vdi);
    Result<> alter_copy(const std::string& vdi, unsigned copies);
    Result<> cancel(const std::string& vdi);
    Result<> remove(const std::string& name) { return cluster.admin.remove(cluster.address(desk), name); }
    Result<> set(const Setting& setting, std::uint64_t value) {
        return cluster.admin.set(cluster.address(desk), setting, value);
    }
    admin::pb::Drain drain_order(std::size_t number);
    Result<> drain(std::size_t number) { return order(wire::Method::node_drain, drain_order(number)); }
    /// Waits until it is no member.
    Result<> give_up(std::size_t number);

    Client open(const std::string& vdi) { return Client::open(node(desk), vdi).value(); }
    /// The stamp, kEio or kNoAnswer.
    Stamp read(const std::string& vdi, Blocks blocks);
    /// Creates a VDI with that many whole objects of stamp 7.
    Result<> fill(const std::string& vdi, std::uint64_t objects, unsigned copies = 0);
    /// Each as "NAME FIRST_BLOCK+BLOCKS".
    std::vector<std::string> lost_ranges();

    Inventory inventory(std::size_t number) { return take_inventory(node(number)).value(); }
    admin::pb::NodeUsage usage(std::size_t number);
    std::string uuid(std::size_t number) { return to_string(inventory(number).node.value); }
    void rot_all(std::size_t number);

    std::size_t desk = 0;
};

}  // namespace sheepfold::sim
