#pragma once

#include <vector>

#include "volume/gateway.h"

namespace sheepfold::volume {

/// The node's gateways, one on each data thread. Each VDI falls to one of them, for as long as the node runs.
class Gateways final : public Volumes {
public:
    struct Lane {
        Thread* thread = nullptr;
        Gateway* gateway = nullptr;
        net::Budget* budget = nullptr;
    };

    /// `changed` wakes with each new view of the control thread.
    Gateways(const membership::ViewSource& control, Condition& changed)
        : control_(control), changed_(changed) {}

    /// Before any other call.
    void add(const Lane& lane) { lanes_.push_back(lane); }
    /// Any thread may call these three.
    [[nodiscard]] const std::vector<Lane>& lanes() const { return lanes_; }
    [[nodiscard]] const Lane& lane_of(VdiId vdi) const {
        // Multiples of the golden ratio spread even a few consecutive ids evenly, which a hash would not.
        return lanes_[(vdi.value * 0x9e3779b97f4a7c15ULL >> 32U) * lanes_.size() >> 32U];
    }
    /// Answers the gateway of another node.
    Task<wire::Reply> handle(wire::Method method, wire::Message request) const;

    [[nodiscard]] VolumeInfo info_of(const catalog::Vdi& vdi) const;
    Task<Result<std::vector<std::string>>> names(std::string client) override;
    Task<Result<std::vector<Snapshot>>> snapshots(std::string name, std::string client) override;
    Task<Result<VolumeInfo>> find(std::string name, std::string client) override;
    std::unique_ptr<Volume> open(const VolumeInfo& info) override;

private:
    Task<wire::Reply> serve_hand_over(wire::Message request) const;
    Task<wire::Reply> serve_last_write(wire::Message request) const;

    const membership::ViewSource& control_;
    Condition& changed_;
    std::vector<Lane> lanes_;
};

}  // namespace sheepfold::volume
