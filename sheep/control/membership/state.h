#pragma once

#include <optional>
#include <vector>

#include "control/catalog/replicator.h"
#include "control/membership/planner.h"
#include "control/membership/storage.h"
#include "membership.pb.h"

namespace sheepfold::membership {

struct Envelope {
    Destination to;
    pb::Control message;
};

/// What the protocols ask their driver to do.
struct Effects {
    Batch persist;
    /// Held until `persist`, and all that was to be persisted before, is durable. Some are to this node.
    std::vector<Envelope> send;
    /// Heartbeats, which promise nothing about the disk.
    std::vector<Envelope> send_now;
    /// Of this node's format or catalog change.
    std::optional<Result<>> outcome;
    /// The node must end, once the rest is done.
    std::optional<Result<>> stop;
};

/// What the driver has measured by one tick.
struct Observations {
    /// A node whose disk hangs falls silent, so that the others go on without it.
    bool disk_hangs = false;
    Stalls stalls;
    /// Runs that have just answered a large message.
    std::set<StartId> proven;
};

/// What the protocols of one node share.
struct State {
    State(const Member& member, const Software& software, WallTime started, Instant start_time,
          Stored& stored);
    State(const State&) = delete;
    State& operator=(const State&) = delete;

    [[nodiscard]] NodeId id() const { return self.member.id; }
    [[nodiscard]] Planner planner() const;
    /// RESUME has come, and FLUSH has not.
    [[nodiscard]] bool serves() const { return !self.flushed && self.resumed_epoch == self.epoch; }
    [[nodiscard]] bool knows_of_later_record() const;
    /// The latest record, with what this node can say of its catalog without being asked.
    [[nodiscard]] pb::History latest_history() const;

    /// Stops serving the latest epoch, for good.
    void flush();
    void describe_latest_record();
    /// Every tick.
    void describe_reach();
    /// An empty message, stamped with this run and its latest record.
    [[nodiscard]] pb::Control message() const;
    void send(NodeId to, const pb::Control& control);
    /// The cluster's own rows. One that lives in memory keeps none.
    void persist(RowChange row);

    Report self;
    bool in_memory = false;
    EpochLog log;
    Detector detector;
    AbsenceTracker absences;
    catalog::Replicator catalog;
    Instant now;
    WallTime wall_time;
    /// How this node came to the latest record's catalog, unless it fetched it or got it whole.
    std::optional<pb::CatalogStep> step_to_latest;
    /// When this node learned the latest record. Every lease of an earlier epoch began before.
    Instant installed_at;
    /// Whether this node had a quorum at the last tick, and since when that has been so.
    bool quorate = false;
    Instant quorate_changed_at;
    /// The obstacles at the last tick, and since when they are the same.
    NodeSet obstacles;
    Instant obstacles_changed_at;
    /// The slow members that the cluster can do without.
    NodeSet spared;
    /// Those, and the obstacles that have lasted.
    NodeSet set_aside;
    std::set<StartId> proven;
    Effects effects;
};

}  // namespace sheepfold::membership
