#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "control/catalog/controls.h"
#include "sheepfold/cluster/epoch_record.h"
#include "sheepfold/cluster/storage.h"

/// The changes that can be made to the catalog. A snapshot goes by the name NAME@TAG.
namespace sheepfold::catalog {

/// Names the contents of a snapshot, in every cluster that it is restored into. Drawn at random.
using Identity = Strong<struct IdentityTag, std::uint64_t>;

/// The run of a node whose gateway last took a VDI. It counts only while that run is a member.
struct Owner {
    NodeId node;
    StartId start;

    static Owner of(const Member& member) { return {.node = member.id, .start = member.start}; }
    bool operator==(const Owner&) const = default;
};

/// Goes with a change that needs a VDI to be at rest, and ends the generation. The change fails with
/// Code::retry in another generation, and in another epoch, where an owner that had lapsed may be back.
struct Claim {
    VdiId vdi;
    OwnerGeneration generation;
    Epoch epoch;

    bool operator==(const Claim&) const = default;
};

struct CreateVdi {
    std::string name;
    std::uint64_t size = 0;
    /// 0 for the cluster's default.
    unsigned copies = 0;
    WallTime time;
    StorageWish storage;
};

/// A VDI's snapshots outlive it, unless it is purged.
struct DeleteVdi {
    std::string name;
    // These are from level 2 on. The setting `trash` overrides the first.
    bool trash = false;
    bool purge = false;
    WallTime time;
};

struct SetOwner {
    Claim claim;
    Owner owner;
};

struct TakeSnapshot {
    Claim claim;
    std::string tag;
    WallTime time;
    Identity identity;
};

struct Rollback {
    Claim claim;
    std::string tag;
};

struct Clone {
    std::string snapshot;
    std::string name;
    WallTime time;
    /// 0 for those of the snapshot.
    unsigned copies = 0;
    StorageWish storage;
};

struct Resize {
    std::string name;
    std::uint64_t size = 0;
};

/// Has a clone's inherited data copied into a layer of its own, in the background.
struct Flatten {
    std::string name;
};

/// For a VDI and its snapshots. The data moves in the background.
struct AlterCopies {
    std::string name;
    unsigned copies = 0;
    /// From level 2 on, where the VDI gets a new layer at once.
    Claim claim;
    StorageWish storage;
};

struct SetAttribute {
    std::string name;
    std::string key;
    /// None deletes it.
    std::optional<std::string> value;
    /// Fails with Code::exists if the key is there.
    bool exclusive = false;
};

/// Lets a layer sink into the one below. The claim counts only if the layer is writable.
struct BeginSinking {
    LayerId layer;
    Claim claim;
};

/// All of a sinking or filling layer's blocks have been copied.
struct FinishWork {
    LayerId layer;
    bool sank = false;
};

struct Set {
    std::string key;
    std::uint64_t value = 0;
};

inline constexpr Incarnation kEveryIncarnation{UINT64_MAX};

struct DeclareLost {
    NodeId node;
    /// A node in memory loses its data with each run, and lives on.
    Incarnation up_to = kEveryIncarnation;
};

/// A drained node stays a member, and has no weight from the next epoch on.
struct Drain {
    NodeId node;
    bool cancel = false;
};

/// `format` on a formatted cluster.
struct Erase {
    unsigned copies = 0;
    unsigned min_copies = 0;
    StorageWish storage;
};

/// Names one restore. Drawn at random.
using StageId = Strong<struct StageTag, std::uint64_t>;

/// Makes a VDI without a name, which a restore fills. It is to become the snapshot NAME@TAG.
struct Stage {
    StageId stage;
    Owner owner;
    std::string name;
    std::string tag;
    /// What it rests on; empty for nothing.
    std::string snapshot;
    std::uint64_t size = 0;
    /// 0 for those of the snapshot, or else the cluster's default.
    unsigned copies = 0;
    StorageWish storage;
    /// From level 2 on, instead of `snapshot`: it ends with Import, so NAME may exist, and it rests on `vdi`,
    /// which may be a checkpoint or none. With `branches` it is a clone of that.
    bool imports = false;
    VdiId vdi;
    bool branches = false;
};

/// Turns a staged VDI into the snapshot NAME@TAG, with a VDI named NAME on top of it unless there is one.
struct Publish {
    Claim claim;
    std::string name;
    std::string tag;
    WallTime time;
    Identity identity;
    /// It was staged on a snapshot, so NAME may exist.
    bool incremental = false;
    /// Says that NAME's newest layer was empty in that generation, in which it had no owner. If it still is
    /// that generation, and NAME rests on the same snapshot, NAME moves on to the new one.
    Claim unwritten;
};

struct Discard {
    StageId stage;
};

/// Keeps what a staged VDI has so far in the trash, as NAME@TAG, for another attempt to go on from.
struct Checkpoint {
    Claim claim;
    std::string name;
    std::string tag;
    WallTime time;
    Identity identity;
    Partial partial;
};

/// Turns a staged VDI into the snapshot NAME@TAG, and changes no other VDI.
struct Import {
    Claim claim;
    std::string name;
    std::string tag;
    WallTime time;
    Identity identity;
    /// Its VDI, or another snapshot of that. With none, it is the first of a VDI that is yet to come.
    VdiId vdi;
    /// Its purpose, period and holds.
    Safekeeping safekeeping;
};

/// Gives the snapshot `vdi`, and those that belong with it, a VDI that rests on it.
struct Revive {
    VdiId vdi;
    WallTime time;
    /// With a mirror, the VDI is a copy.
    Keeper keeper;
};

/// Moves a mirror's copy on to the snapshot `vdi`.
struct Advance {
    Claim claim;
    VdiId vdi;
    Keeper keeper;
    /// A snapshot that both sides have. The copy is at that point or, in `term`, was found to equal it.
    VdiId follows;
    std::uint64_t term = 0;
};

/// Promotes or demotes a VDI.
struct SetRole {
    Claim claim;
    bool is_copy = false;
    /// Unless it is empty, the contents are kept under this tag, and given up.
    std::string tag;
    WallTime time;
    Identity identity;
};

/// Snapshots that are gone are skipped.
struct SetHolds {
    Hold hold;
    std::vector<VdiId> vdis;
    /// Ends the keeper's holds instead.
    bool cancel = false;
};

/// A `keep` of 0 ends the schedule with that period, or with no period all of them.
struct SetSchedule {
    std::string name;
    Schedule schedule;
};

/// Takes the turn before that of `schedule`, and deletes the snapshots that are then too many.
struct TakeScheduled {
    Claim claim;
    Schedule schedule;
    Identity identity;
};

struct RaiseLevel {
    Level level;
    /// In which every node was found able to run it. The change fails with Code::retry in another.
    Epoch epoch;
};

/// All holders of these shards in some epoch are lost, and with them what was written from `first` to `last`.
struct NoteGap {
    PoolId pool;
    /// Ascending. The first of a group stands for all.
    std::vector<std::uint16_t> buckets;
    Epoch first;
    Epoch last;
    /// In which the shards are about to open. The change fails with Code::retry in another.
    Epoch epoch;
};

/// Ends a VDI's flattening, and goes back to the copies that it had before an unfinished AlterCopies.
struct CancelWork {
    Claim claim;
};

/// Gives up a disk that the record of `epoch` lists as absent. The change fails with Code::retry in another,
/// where the disk may be back.
struct LoseDisk {
    NodeId node;
    AbsentDisk disk;
    Epoch epoch;
};

/// Begins the thinning of a branch point, or ends it. The change fails with Code::retry in another
/// epoch, where another node may be at that work.
struct Thin {
    LayerId layer;
    Epoch epoch;
    bool done = false;
};

/// Snapshots of several VDIs, which are all at rest.
struct TakeSnapshots {
    std::vector<Claim> claims;
    std::string tag;
    WallTime time;
    /// That of the first. The others are derived from it.
    Identity identity;
    /// If there is one, they are taken for its sake and held for it.
    Keeper keeper;
};

struct Rename {
    std::string name;
    std::string new_name;
};

/// Takes a VDI or snapshot out of the trash, with the snapshots that went there together with it.
struct Undelete {
    VdiId vdi;
    /// Empty for the name that it had.
    std::string new_name;
};

/// Deletes what is in the trash for good. What is no longer there is skipped.
struct EmptyTrash {
    /// So that one change does not hold up the beats.
    static constexpr std::size_t kMostAtOnce = 64;

    std::vector<VdiId> vdis;
    /// Spares what has come there later.
    WallTime time;
};

struct Lock {
    Claim claim;
    LockHolder holder;
    bool shared = false;
    bool force = false;
};

struct Unlock {
    Claim claim;
    LockHolder holder;
    /// Ends the lock of every holder.
    bool force = false;
};

struct Protect {
    std::string name;
    bool cancel = false;
};

struct SetLimits {
    std::string name;
    /// None leaves it as it is.
    std::optional<std::uint64_t> iops;
    std::optional<std::uint64_t> bandwidth;
};

struct AddClient {
    Client client;
};

struct RemoveClient {
    std::string name;
};

/// Moves the replacement of the cluster's key on to a stage.
struct Rekey {
    KeyHistory::Stage key_stage = KeyHistory::Stage::settled;
    std::string new_key;
    /// These two are for the first stage.
    std::string old_key;
    std::string old_fingerprint;
};

/// Lets a node keep its place in placement however long it is absent. The master ends that at the time.
struct Maintain {
    NodeId node;
    WallTime time;
    /// With a time, only the maintenance that was to end then.
    bool cancel = false;
};

/// For an entry in the log about something that is not in the catalog.
struct Remark {};

/// Keeps other work off a frozen layer while the master encodes its objects, or ends that. Like Thin, it is
/// bound to its epoch.
struct Encode {
    LayerId layer;
    Epoch epoch;
    bool done = false;
};

/// The order is stored, so new kinds go at the end.
using Action = std::variant<CreateVdi, DeleteVdi, SetOwner, TakeSnapshot, Rollback, Clone, Resize, Flatten,
                            AlterCopies, SetAttribute, BeginSinking, FinishWork, Set, DeclareLost, Drain,
                            Erase, Stage, Publish, Discard, RaiseLevel, NoteGap, CancelWork, LoseDisk, Thin,
                            TakeSnapshots, Rename, Undelete, EmptyTrash, Lock, Unlock, Protect, SetLimits,
                            AddClient, RemoveClient, Rekey, Maintain, Remark, Checkpoint, Import, Revive,
                            Advance, SetRole, SetHolds, SetSchedule, TakeScheduled, Encode>;

/// An action, and what the log is to say if it succeeds.
struct Order {
    template <std::convertible_to<Action> Kind>
    Order(Kind kind, std::optional<LogEntry> entry = {})
        : action(std::move(kind)), log_entry(std::move(entry)) {}

    Action action;
    std::optional<LogEntry> log_entry;
};

/// A node makes one request at a time, so its last one tells whether any has been applied.
struct RequestNumber {
    Incarnation incarnation;
    std::uint64_t serial = 0;

    auto operator<=>(const RequestNumber&) const = default;
};

struct Change {
    NodeId origin;
    RequestNumber number;
    Action action;
    std::optional<LogEntry> log_entry;
};

}  // namespace sheepfold::catalog
