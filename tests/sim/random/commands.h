#pragma once

#include <set>

#include "sim/random/ledger.h"
#include "sim/random/repairs.h"

namespace sheepfold::sim {

/// Orders that change the cluster and destroy nothing. They are given at any moment, and may well fail.
class Commands {
public:
    Commands(Cluster& cluster, Ledger& ledger, Repairs& repairs)
        : cluster_(cluster), dice_(cluster.world.dice()), ledger_(ledger), repairs_(repairs) {}

    /// Those of a run, after each format.
    Result<> draw_settings();
    void change_a_setting();
    void scrub();
    void check();
    void drain_or_cancel();
    void kill_node();
    void shut_down();
    void hurry_recovery();
    /// A new disk, or one that has been unplugged or is being so.
    void plug_a_disk();
    void unplug_a_disk();
    /// Restarts sheep with the newest level, and asks for it.
    void upgrade();

    void note_drain(NodeId node) { drained_.insert(node); }
    /// Takes back what would keep a cluster from serving or healing: drains, and limits on recovery.
    Result<> take_back();

private:
    void send(wire::Method method, const google::protobuf::MessageLite& request);
    void set(const Setting& setting, std::uint64_t value);
    void order_disk(const Machine& machine, wire::Method method, const std::string& path);

    Cluster& cluster_;
    Dice& dice_;
    Ledger& ledger_;
    Repairs& repairs_;
    std::set<NodeId> drained_;
    bool settings_changed_ = false;
};

admin::pb::NodeRef node_ref(NodeId node);
/// On every disk, since a forced recovery could go back to any disk's level.
bool is_at_level_2(const Cluster& cluster);

}  // namespace sheepfold::sim
