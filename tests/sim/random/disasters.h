#pragma once

#include <set>

#include "sim/random/commands.h"
#include "sim/random/images.h"
#include "sim/random/losses.h"

namespace sheepfold::sim {

/// Stores that go for good, and what the runbook has the operator do before and after.
class Disasters {
public:
    struct Parts {
        Cluster& cluster;
        Ledger& ledger;
        Images& images;
        Repairs& repairs;
        Commands& commands;
        Losses& losses;
    };

    Disasters(Parts parts, admin::pb::Format format);

    Result<> rot();
    /// At any moment, with whatever only that node or that disk has.
    Result<> lose_a_node();
    Result<> lose_a_disk();
    /// One try of `node lost` for each such node, and of `node md lost` for each such disk, which is then
    /// replaced.
    Result<> declare_losses();
    /// A `node lost` that got no answer may yet take effect, and then covers the epochs since.
    Result<> reassess();
    /// Stops a quorum, goes on without it, and then lets it come back.
    Result<> force_recovery();
    /// In a healthy cluster, and with no `node lost`.
    Result<> replace_a_node();
    Result<> retire_a_node();
    Result<> erase();
    /// In a cluster in memory, of which enough nodes stay up.
    Result<> restart_some();

    /// Some store may be full from now on.
    void note_ballast() { cramped_ = true; }
    /// Repairs all, and gives up what is gone, so that clients can be served.
    Result<> clear_the_way();
    /// After that: gives full stores more room, and waits for calm.
    Result<> await_order();

private:
    /// Level 1 cannot.
    [[nodiscard]] bool marks_losses() const { return is_at_level_2(cluster_); }
    Result<> declare_disks_lost();
    Result<> restore_order();
    Result<> destroy(Machine& machine);
    Result<> force_if_needed();
    Result<> force(Machine& through);
    Result<> take_back(Machine& machine);

    Cluster& cluster_;
    Dice& dice_;
    Ledger& ledger_;
    Images& images_;
    Repairs& repairs_;
    Commands& commands_;
    Losses& losses_;
    admin::pb::Format format_;
    /// Destroyed, and not yet declared lost.
    std::set<NodeId> undeclared_;
    std::map<DiskId, Machine*> undeclared_disks_;
    /// Have restarted in a cluster in memory, and are not declared lost.
    std::vector<const Machine*> have_forgotten_;
    bool has_an_order_out_ = false;
    bool cramped_ = false;
    /// The blocks that remain of a stripe with too few fragments have no parity.
    bool may_have_broken_stripes_ = false;
};

}  // namespace sheepfold::sim
