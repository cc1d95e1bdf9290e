#pragma once

#include <functional>
#include <vector>

#include "control/membership/cluster.h"
#include "control/membership/lease.h"
#include "control/membership/link_prober.h"
#include "control/membership/membership.h"
#include "net/peers.h"

namespace sheepfold::membership {

/// Drives Membership on the control thread: gives it time and messages, and carries out its effects in their
/// order.
class Service final : public ViewSource {
public:
    struct Ports {
        KeyValue& table;
        net::Peers& peers;
        net::Peers& probe_peers;
        /// For records and catalogs, which must not delay a beat.
        net::Peers& bulk_peers;
        group::Group& group;
    };

    /// Work for a disk or a data thread. A node falls silent while one of them takes far too long.
    struct PendingWork : ListLink {
        Instant began = now();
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
    /// Wakes whenever observers are called.
    Condition& view_changed() { return view_changed_; }

    [[nodiscard]] const Member& self() const { return state().self.member; }
    [[nodiscard]] const EpochLog& log() const { return state().log; }
    [[nodiscard]] const View& view() const override { return view_; }
    [[nodiscard]] bool has_lease() const override { return view_.serving && now() < lease_.end(); }
    /// Any thread may read it.
    [[nodiscard]] const Lease& lease() const { return lease_; }

    // These are as in Cluster.
    void subscribe(std::function<void()> observer) { observers_.push_back(std::move(observer)); }
    Task<Result<>> change(catalog::Order order, Instant deadline);
    void end_epoch(Epoch epoch);
    void report(std::size_t part, const Needs& needs);

    /// No message but beats leaves while anybody holds one.
    Gate::Pass hold_messages() { return Gate::Pass(views_on_their_way_); }
    /// It counts until it is destroyed.
    void note(PendingWork& work) { pending_work_.push_back(work); }
    void doubt_links_to(const std::vector<NodeId>& nodes);
    /// Of the disks that this node cannot do without.
    void set_disk_condition(bool hangs, std::chrono::seconds stall);

private:
    Task<Result<>> await_outcome(std::function<void(Membership&)> event, Instant deadline);
    void publish_view(bool has_new_records);
    void log_new_records();
    void log_slowness();
    Task<> run_ticks();
    Task<> run_outbox();
    void deliver(const Envelope& envelope);
    void close_stale_links();

    Ports ports_;
    Membership membership_;
    LinkProber link_prober_{state(), ports_.probe_peers};

    bool joined_ = false;
    View view_;
    Lease lease_;
    Gate views_on_their_way_;
    IntrusiveList<PendingWork> pending_work_;
    bool disk_hangs_ = false;
    std::chrono::seconds disk_stall_{};
    std::map<std::size_t, Needs> needs_;
    Epoch logged_epoch_;
    Slowness logged_slowness_ = Slowness::none;
    NodeSet logged_spared_;
    std::vector<std::function<void()>> observers_;
    Condition stirred_;
    Condition view_changed_;

    Batch unwritten_;
    std::vector<Envelope> unsent_;
    Gate outbox_work_;

    bool requesting_ = false;
    std::optional<Result<>> outcome_;
    Condition request_ended_;
    std::optional<Result<>> stop_;
};

}  // namespace sheepfold::membership
