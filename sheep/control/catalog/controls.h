#pragma once

#include <string>
#include <vector>

#include "control/catalog/safekeeping.h"
#include "sheepfold/base/ids.h"
#include "sheepfold/base/time.h"

/// What the operator has laid down, from level 2 on: who may do what, and how fast.
namespace sheepfold::catalog {

/// Either a node, which stands for all of its clients, or a named client.
struct LockHolder {
    NodeId node;
    std::string client;

    bool operator==(const LockHolder&) const = default;
};

/// A second each; 0 is no limit.
struct Limits {
    std::uint64_t iops = 0;
    std::uint64_t bandwidth = 0;

    bool operator==(const Limits&) const = default;
};

/// Of one VDI or snapshot.
struct Controls {
    /// With none, everybody may write.
    std::vector<LockHolder> locks;
    bool is_protected = false;
    Limits limits;
    /// When it went into the trash, where it has no name. Zero if it is not there.
    WallTime trashed;
    Safekeeping safekeeping;

    [[nodiscard]] bool lets_write(NodeId node, const std::string& client) const;
    bool operator==(const Controls&) const = default;
};

/// The holder of a key other than the cluster's.
struct Client {
    std::string name;
    /// In hex.
    std::string key;
    /// As in a shell. With none, it sees every VDI.
    std::vector<std::string> patterns;
    bool read_only = false;
    /// It manages the VDIs that it sees and, if it has no patterns, the cluster.
    bool admin = false;
    WallTime created;
    /// Of the NVMe host that authenticates as this client, if any.
    std::string host_nqn;

    /// A pattern without '@' covers a VDI's snapshots too.
    [[nodiscard]] bool sees(const std::string& full_name) const;
};

/// How the cluster's key has been replaced. Each stage is committed only once all members know of the one
/// before, so any two of them always have a key in common.
struct KeyHistory {
    /// The numbers are stored.
    enum class Stage : std::uint8_t {
        /// Only the new key counts.
        settled = 0,
        /// Sheep accept both keys, and call with the old.
        offered = 1,
        /// They accept both, and call with the new.
        switched = 2,
    };

    Stage stage = Stage::settled;
    /// In hex. The old one is empty once it is settled.
    std::string old_key;
    std::string new_key;
    /// The fingerprints of the last keys before the new one.
    std::vector<std::string> replaced;
};

/// Who changed what.
struct LogEntry {
    WallTime time;
    std::string who;
    std::string what;
};

}  // namespace sheepfold::catalog
