#pragma once

#include <optional>
#include <string>

#include "admin.pb.h"
#include "sheepfold/async/sync.h"
#include "sheepfold/cluster/settings.h"
#include "sim/cluster/line.h"
#include "sim/world/network.h"

namespace sheepfold::sim {

/// Speaks to sheep as collie does, from a host of its own. Calls run the world until they are answered.
class Operator {
public:
    Operator(World& world, Fabric& fabric) : host_(world, "op"), network_(fabric, host_) {}
    ~Operator();

    wire::Reply call(Address sheep, wire::Method method, std::string head = {}, Duration patience = 30s);
    /// Does not wait.
    std::shared_ptr<std::optional<wire::Reply>> send(Address sheep, wire::Method method, std::string head);

    Result<admin::pb::ClusterInfo> info(Address sheep);
    Result<admin::pb::Usage> usage(Address sheep);
    Result<> format(Address sheep, const admin::pb::Format& request);
    Result<> create(Address sheep, const std::string& name, std::uint64_t size, unsigned copies = 0);
    Result<> remove(Address sheep, const std::string& name);
    Result<std::vector<std::string>> list(Address sheep);
    Result<> set(Address sheep, const Setting& setting, std::uint64_t seconds);
    Result<> recover(Address sheep, bool force);
    Result<> declare_lost(Address sheep, const std::string& uuid);

    /// One step of `collie vdi encode`, for all that waits now.
    Result<admin::pb::Encoding> encode(Address sheep, const std::string& name);
    Result<admin::pb::NodeUsage> stat(Address sheep);
    /// One of the three orders of `node md`.
    Result<> order_disk(Address sheep, wire::Method method, const std::string& name, Duration patience = 30s,
                        const std::string& disk_class = {});

    /// For errands that go on while the world runs. Only they may await the next two.
    void start(Task<> work) { host_.start(std::move(work)); }
    Task<Result<std::unique_ptr<Line>>> connect(Address sheep);
    Task<wire::Reply> exchange(Address sheep, wire::Method method, std::string head);

    /// To a host that had no power, an order may get through seconds after it was given.
    [[nodiscard]] bool is_connecting() const { return !connecting_.empty(); }

private:
    Result<> order(Address sheep, wire::Method method, const google::protobuf::MessageLite& request);

    Gate connecting_;
    Host host_;
    SimNetwork network_;
};

}  // namespace sheepfold::sim
