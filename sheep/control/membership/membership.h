#pragma once

#include <map>
#include <optional>

#include "control/membership/cluster.h"
#include "control/membership/departure.h"
#include "control/membership/formatting.h"
#include "control/membership/slowness_policy.h"
#include "control/membership/state.h"
#include "control/membership/view_change.h"

/// Who is in the cluster. `Membership` is a state machine without I/O: its `Detector` judges peers by their
/// beats, its `Planner` says who should be in the next epoch, `ViewChange` and `Consensus` get that decided,
/// and `History` fetches what this node has missed. `Service` drives it on the control thread, and a `Mirror`
/// shows its views to each data thread as a `Cluster`.
namespace sheepfold::membership {

struct Moment {
    Instant now;
    WallTime wall_time;
};

/// All of one node's membership and catalog protocols: events in, effects out. Does no I/O.
class Membership {
public:
    Membership(const Member& self, const Software& software, Moment start, Stored stored);

    /// Call it before each event.
    void set_time(Moment moment);
    /// Every kTick.
    void tick(Observations seen);
    void set_presence(const group::Presence& presence);
    void receive(const pb::Control& control);

    void format(const FormatOrder& order);
    void request(catalog::Order order);
    /// Gives up the format or the catalog change, whose fate is then unknown.
    void withdraw();
    /// Stops serving, which leads to another epoch.
    void end_epoch();
    void set_needs(const Needs& needs);
    /// Takes the weight and the absent disks of `run`.
    void set_disks(const Member& run);
    /// This node has all of its copies in the latest epoch.
    void caught_up();
    void set_fullness(health::Fullness fullness) { state_.self.fullness = fullness; }
    void hurry(bool force);
    void evict(const Member& run);
    void leave();
    void shut_down();
    void drained();

    /// Lets the protocols act on the events so far.
    Effects take_effects();
    [[nodiscard]] const State& state() const { return state_; }
    /// Those present have had their chance to refuse this node.
    [[nodiscard]] bool is_introduced() const;

private:
    // membership.cc
    void dispatch(NodeId from, const pb::Control& control);
    void on_flush(NodeId from, const pb::Control::Flush& flush);
    void on_vote(NodeId from, const pb::Vote& vote);
    void on_resume(NodeId from);
    void acknowledge_view();
    void resend();
    [[nodiscard]] Suspicions suspicions() const;
    void step();
    void collect_consensus();
    void collect_catalog();
    void stop(std::string_view reason);

    // heartbeats.cc
    [[nodiscard]] bool is_mute() const;
    void send_beat(const Destination& to);
    void send_beat(NodeId to);
    void send_beats();
    void publish_report();
    void on_beat(const pb::Control& control);
    void on_refusal(const pb::Control::Refusal& refusal);
    void watch_for_twin();

    // history.cc
    void fetch(NodeId from);
    void on_fetch(NodeId from, Epoch after, const pb::CatalogWish& wish);
    void on_history(NodeId from, const pb::Control& control);
    void on_view(NodeId from, const pb::Control& control);
    /// This run is a member of the record that it has just learned.
    void note_membership();
    /// `sender_hash` is that of the record which a fetched catalog belongs to.
    void install(const pb::History& history, std::uint64_t sender_hash = 0);
    Result<> append(const pb::History& history, std::uint64_t sender_hash);
    /// Whether a catalog may be installed: it is of the last record fetched, which then takes effect, or with
    /// none, further on in the latest epoch.
    Result<bool> admit(const catalog::Catalog& catalog);
    [[nodiscard]] bool is_abandoned_by(const EpochRecord& next) const;

    State state_;
    ViewChange view_change_{state_};
    Formatting formatting_{state_};
    Departure departure_{state_};
    SlownessPolicy slowness_policy_{state_};
    /// About the record after the latest. It begins with the first vote that arrives.
    std::optional<Consensus> consensus_;
    Consensus::Ballot stored_ballot_;
    Level stored_level_;
    NodeId proposer_;

    /// Whether anything has happened that the protocols may want to act on.
    bool stirred_ = true;
    bool stopped_ = false;
    bool disk_hangs_ = false;
    Report published_;
    Instant last_tick_;
    Instant next_beat_;
    Instant next_resend_;
    std::optional<Instant> twin_since_;

    Instant next_fetch_ = Instant::min();
    /// Who is sending a snapshot of the catalog.
    NodeId snapshot_source_;
    /// Records that wait for their catalog.
    std::vector<RecordPointer> fetched_;
    /// The last message of each peer that is at a later record, until this node has caught up.
    std::map<NodeId, pb::Control> early_;
};

}  // namespace sheepfold::membership
