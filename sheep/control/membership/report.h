#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "control/membership/electorate.h"
#include "sheepfold/health/fullness.h"

namespace sheepfold::membership {

/// The numbers are sent.
enum class Intent : std::uint8_t {
    stay = 0,
    /// Has stopped serving for good, and stays only to vote itself out.
    leave = 1,
    /// The cluster is shutting down; this node's clients still have writes under way, or no longer.
    draining = 2,
    drained = 3,
};

/// Why a node is far slower than its peers. The numbers are sent.
enum class Slowness : std::uint8_t {
    none = 0,
    disk = 1,
    /// Its answers are late or never come: its network is bad, or its sheep seldom runs.
    links = 2,
};

/// For how long within the last kStallWindow a node's disk, and its links to other runs, have stood still.
struct Stalls {
    std::chrono::seconds disk{};
    std::map<StartId, std::chrono::seconds> links;

    bool operator==(const Stalls&) const = default;
};

/// The program that a node runs, and what it was told at its start.
struct Software {
    /// The highest that it can run.
    Level level = kHighestLevel;
    std::string version;
    /// It has disks of its own, which level 1 knows nothing of. This is not sent.
    bool needs_level_2 = false;
    /// For listings. Either may be empty.
    std::string host_name;
    std::string zone_name;
    /// Where it serves NVMe over TCP.
    std::optional<Address> nvme_portal;

    bool operator==(const Software&) const = default;
};

/// What a node says of itself in every heartbeat.
struct Report {
    Member member;
    WallTime started;
    Software software;
    /// Orders the reports of one run.
    std::uint64_t serial = 0;

    // Its latest record.
    ClusterId cluster;
    std::uint64_t generation = 0;
    Epoch epoch;
    std::uint64_t epoch_hash = 0;

    /// The last record that this run was a member of or, before that, found in its store.
    Epoch base_epoch;
    /// The last RESUME that this run received.
    Epoch resumed_epoch;
    /// It does not serve `epoch`, and never will.
    bool flushed = true;
    Intent intent = Intent::stay;
    /// Runs that it has long failed to reach.
    std::set<StartId> unreachable;
    /// Absent nodes whose data its shards wait for.
    NodeSet awaited;
    /// It has lacked copies for more than a moment.
    bool rebuilding = false;
    /// It has been without a quorum for a while, so nobody should wait for it to act as the master.
    bool stranded = false;
    /// It has not had all of its copies since it joined.
    bool catching_up = true;
    /// Whatever it has to fetch has all of its copies elsewhere.
    bool rebalancing = false;
    /// It is too far behind to join without keeping everybody waiting.
    bool fetching_catalog = false;
    health::Fullness fullness;
    Stalls stalls;
    /// Unless none, it asks to be set aside.
    Slowness slowness = Slowness::none;

    [[nodiscard]] bool is_ahead_of(const Report& other) const {
        return std::tie(generation, epoch) > std::tie(other.generation, other.epoch);
    }
    /// The order of arrival.
    [[nodiscard]] std::tuple<WallTime, StartId> seniority() const { return {started, member.start}; }
    bool operator==(const Report&) const = default;
};

}  // namespace sheepfold::membership
