#pragma once

#include <functional>
#include <vector>

#include "control/membership/cluster.h"
#include "control/membership/disk_prober.h"
#include "control/membership/link_prober.h"
#include "control/membership/membership.h"
#include "net/peers.h"

namespace sheepfold::membership {

/// Drives Membership: gives it time and messages, and carries out its effects in their order.
class Service final : public Cluster {
public:
    struct Ports {
        KeyValue& table;
        net::Peers& peers;
        net::Peers& probe_peers;
        group::Group& group;
        WatchedDisk& disk;
    };

    Service(const Member& self, const Software& software, Stored stored, Ports ports);

    /// Joins the group, and ends once those present have had their chance to refuse this node.
    Task<Result<>> start();
    /// Ends when the node has left or must stop. It no longer serves by then.
    Task<Result<>> stopped();
    /// Takes the node out of the cluster, with the reason.
    void abort(const Error& cause);
    Result<> receive(const std::string& bytes);

    Task<Result<>> format(FormatOrder order, Instant deadline);
    /// Applies an event to the protocols.
    void act(const std::function<void(Membership&)>& event);
    [[nodiscard]] const State& state() const { return membership_.state(); }
    /// Wakes after every event.
    Condition& stirred() { return stirred_; }

    [[nodiscard]] const Member& self() const override { return state().self.member; }
    [[nodiscard]] const EpochLog& log() const override { return state().log; }
    [[nodiscard]] const View& view() const override { return view_; }
    [[nodiscard]] bool has_lease() const override { return view_.serving && now() < lease_end_; }
    void subscribe(std::function<void()> observer) override { observers_.push_back(std::move(observer)); }
    Task<Result<>> change(catalog::Action action, Instant deadline) override;
    void end_epoch(Epoch epoch) override;
    void watch(net::Peers& calls) override { link_prober_.watch(calls); }
    void set_awaited(NodeSet nodes) override;
    void set_rebuilding(bool rebuilding) override;
    void set_excused(std::vector<ShardId> shards) override;

private:
    Task<Result<>> await_outcome(std::function<void(Membership&)> event, Instant deadline);
    void publish_view();
    void log_new_records();
    void log_slowness();
    Task<> run_ticks();
    Task<> run_outbox();
    void deliver(const Envelope& envelope);
    void close_stale_links();

    Ports ports_;
    Membership membership_;
    LinkProber link_prober_{state(), ports_.probe_peers};
    DiskProber disk_prober_{state(), ports_.disk};
    bool joined_ = false;
    View view_;
    Instant lease_end_ = Instant::min();
    Epoch logged_epoch_;
    Slowness logged_slowness_ = Slowness::none;
    NodeSet logged_spared_;
    std::vector<std::function<void()>> observers_;
    Condition stirred_;

    Batch unwritten_;
    std::vector<Envelope> unsent_;
    Gate outbox_work_;
    std::optional<Instant> writing_since_;

    bool requesting_ = false;
    std::optional<Result<>> outcome_;
    Condition request_ended_;
    std::optional<Result<>> stop_;
};

}  // namespace sheepfold::membership
