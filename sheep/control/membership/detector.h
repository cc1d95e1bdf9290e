#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "control/group/group.h"
#include "control/membership/report.h"
#include "net/destination.h"

namespace sheepfold::membership {

using net::Destination;

/// The failure detector. A peer is trusted while it echoes our beats, which shows that its data thread runs
/// and that both directions work. A mistake here costs time, never safety. Does no I/O.
class Detector {
public:
    Detector(const Report& self, Instant now);

    /// Call it before anything else at each event.
    void advance(Instant now);
    /// Time in which this node itself did not run is not held against its peers.
    void excuse(Duration stall);
    void set_presence(const group::Presence& presence);
    /// Nodes to keep in touch with although the group may not report them.
    void set_expected(const std::vector<Member>& members);

    /// The run must not be older than one heard before. Returns whether the report says anything new.
    bool hear(const Report& report);
    /// The run that was last heard has echoed a beat sent at `sent_at`. Returns whether it is newly trusted.
    bool hear_echo(const Report& report, Instant sent_at);
    /// A present run that is not of this cluster has answered.
    void dismiss(StartId start);

    /// The last word of a node, however old.
    [[nodiscard]] const Report* last_report(NodeId node) const;
    [[nodiscard]] const Report* trusted(NodeId node) const;
    /// Null unless this very run is trusted.
    [[nodiscard]] const Report* trusted(const Member& run) const;
    /// This node included, in order of arrival.
    [[nodiscard]] std::vector<const Report*> all_trusted() const;
    /// Not the opposite of trusted: a run that we have only just learned of is neither.
    [[nodiscard]] bool suspects(const Member& run) const;
    [[nodiscard]] bool is_proven_dead(const Member& run) const;
    /// Whether any lease that rests on an echo of this node, in this run or an earlier one, is over.
    [[nodiscard]] bool has_let_lease_lapse(NodeId node) const;
    [[nodiscard]] std::set<StartId> unreachable() const;
    /// Whether this node or a trusted one reports a stall, or is slow. It is cheap, and nearly always false.
    [[nodiscard]] bool has_heard_of_stalls() const;

    /// Everybody whom the group reports has answered, or has had the time to.
    [[nodiscard]] bool has_met_everyone() const;
    [[nodiscard]] const group::Announcement* announcement(StartId start) const;
    /// An earlier process that runs on a copy of this node's store.
    [[nodiscard]] const group::Announcement* elder_twin() const;
    [[nodiscard]] std::set<Destination> destinations() const;
    [[nodiscard]] std::optional<Address> address_of(NodeId node) const;

    /// Until when `electorate` is known not to have moved on from this node's latest epoch.
    [[nodiscard]] Instant lease_end(const Electorate& electorate) const;

private:
    struct Peer {
        Address address;
        std::optional<Report> report;
        /// The run that a record names, which stands in for the report until there is one.
        Incarnation recorded_incarnation;
        StartId recorded_start;
        /// The last echo or, before any, the time since which one could have come.
        Instant last_sign;
        Instant last_heard;
        bool echoed = false;
        bool expected = false;
        /// It still served that record when it echoed the beat sent at that time.
        std::uint64_t granted_epoch_hash = 0;
        Instant granted_at;
    };
    struct Arrival {
        group::Announcement announcement;
        Instant since;
        bool dismissed = false;
    };

    [[nodiscard]] bool is_trusted(const Peer& peer) const;

    const Report& self_;
    Instant now_;
    Instant started_ = now_;
    std::map<NodeId, Peer> peers_;
    std::map<StartId, Arrival> present_;
    /// Each is kept while a peer or the latest record could name it.
    std::map<StartId, Instant> dead_;
};

}  // namespace sheepfold::membership
