#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "control/catalog/change.h"
#include "control/catalog/gap.h"
#include "control/catalog/layer_tree.h"
#include "sheepfold/base/error.h"
#include "sheepfold/cluster/placement.h"
#include "sheepfold/cluster/settings.h"

/// VDIs, their layers and the settings. A `Catalog` is an immutable value that shares its trees with the one
/// before it. An `Action` makes the next; the `Replicator` has all members apply the same actions in the same
/// order, and the `Archive` keeps the result by rows.
namespace sheepfold::catalog {

/// A writable disk or, with a tag, a snapshot of one.
struct Vdi {
    VdiId id;
    std::string name;
    std::string tag;
    std::uint64_t size = 0;
    Scheme scheme;
    /// Its newest layer.
    LayerId layer;
    WallTime created;
    Owner owner;
    OwnerGeneration generation;

    /// Of a snapshot.
    Identity identity;
    /// Set while a restore fills it. It has no name until then, and only its owner knows of it.
    StageId stage;
    /// Before the last AlterCopies, if there was one.
    Scheme former_scheme;
    /// Of a snapshot whose VDI is deleted or in the trash, or that is there itself: that VDI.
    /// No later VDI of that name counts it as its own.
    VdiId former_vdi;
    /// Null while they are all the default, which keeps a row small.
    std::shared_ptr<const Controls> own_controls;

    [[nodiscard]] const Controls& controls() const;
    void set_controls(Controls changed);
    [[nodiscard]] const Safekeeping& safekeeping() const { return controls().safekeeping; }
    void set_safekeeping(Safekeeping changed);
    [[nodiscard]] bool is_trashed() const { return controls().trashed != WallTime(); }
    /// The same for a VDI and its snapshots, and not for their namesakes.
    [[nodiscard]] VdiId lineage() const { return is_trashed() && !is_snapshot() ? id : former_vdi; }
    /// Whether it can be found by its name.
    [[nodiscard]] bool is_listed() const { return !stage && !is_trashed(); }
    [[nodiscard]] bool is_snapshot() const { return !tag.empty(); }
    [[nodiscard]] std::string full_name() const { return is_snapshot() ? name + '@' + tag : name; }
    /// Null if ownership has lapsed.
    [[nodiscard]] const Member* owner_in(const EpochRecord& record) const {
        const Member* member = record.member(owner.node);
        return member != nullptr && member->start == owner.start ? member : nullptr;
    }
    bool operator==(const Vdi&) const = default;
};

/// A disk that the operator has given up.
struct LostDisk {
    NodeId node;
    AbsentDisk disk;
};

/// The data that peering no longer waits for.
struct Losses {
    /// The last lost incarnation of each node.
    std::map<NodeId, Incarnation> runs;
    std::vector<std::shared_ptr<const LostDisk>> disks;

    [[nodiscard]] bool covers(const Member& run) const {
        const auto found = runs.find(run.id);
        return found != runs.end() && run.incarnation <= found->second;
    }
    /// Whether the node is lost for good.
    [[nodiscard]] bool contains(NodeId node) const {
        return covers({.id = node, .incarnation = kEveryIncarnation});
    }
    [[nodiscard]] bool contains(DiskId disk) const {
        return std::ranges::any_of(disks, [disk](const auto& lost) { return lost->disk.id == disk; });
    }
    bool operator==(const Losses&) const = default;
};

bool needs_level_2(const Action& action);

inline std::unexpected<Error> needs_level(Level level) {
    return fail(Code::failed,
                "this needs level {}; once every node runs the new version, run 'collie cluster upgrade'",
                level.value);
}

/// The state that every member holds. A copy takes constant time. VDIs, layers, attributes, gaps, clients and
/// the log are its *rows*, which are stored and sent one by one; the rest is its *header*.
struct Catalog {
    using AttributeKey = std::pair<VdiId, std::string>;
    using AttributeValue = std::shared_ptr<const std::string>;

    Version position;
    Level level = kLevel1;
    /// For VDIs and layers. No id is ever used twice.
    std::uint64_t next_id = 1;
    Scheme default_scheme;
    /// The pools that exist.
    std::map<PoolId, Redundancy> redundancies;
    /// The sum of the hashes of all rows.
    std::uint64_t rows_hash = 0;
    LayerTree layers;
    // These change only through `put` and `remove`.
    SharedMap<VdiId, Vdi> vdis;
    /// By `name_key`.
    SharedMap<std::string, VdiId> names;
    std::map<StageId, VdiId> staged;
    /// The trash, by full name and by age.
    SharedSet<std::pair<std::string, VdiId>> trash;
    SharedSet<std::pair<WallTime, VdiId>> trash_by_time;
    /// Copies, and the snapshots that mirrors hold.
    SharedSet<VdiId> mirrored;
    /// By the pool of their copies.
    std::array<std::uint32_t, kMaxCopies + kMaxOtherPools + 1> vdis_by_pool{};
    SharedMap<AttributeKey, AttributeValue> attributes;
    std::uint64_t attribute_bytes = 0;

    std::map<std::string, std::uint64_t, std::less<>> settings;
    Losses lost;
    std::vector<std::shared_ptr<const Gap>> gaps;
    std::set<NodeId> drained;
    /// Until when.
    std::map<NodeId, WallTime> maintenance;
    SharedMap<std::string, std::shared_ptr<const Client>> clients;
    /// Null until the key is first replaced.
    std::shared_ptr<const KeyHistory> keys;
    /// The newest entries, by their numbers.
    SharedMap<std::uint64_t, std::shared_ptr<const LogEntry>> log;
    std::uint64_t last_log_entry = 0;
    std::map<NodeId, RequestNumber> last_requests;

    /// The catalog of epoch 1.
    static Result<Catalog> format(unsigned copies, unsigned min_copies, Level level = kHighestLevel,
                                  const StorageWish& storage = {});

    [[nodiscard]] Version next_position() const {
        return {.epoch = position.epoch, .sequence = position.sequence + 1};
    }
    /// Sorts by name, and then by tag. It is its own inverse.
    static std::string name_key(std::string full_name);

    /// Other than clients and the log, which are few and outlast a format.
    [[nodiscard]] bool has_vdi_rows() const {
        return !layers.empty() || !vdis.empty() || !attributes.empty() || !gaps.empty();
    }
    [[nodiscard]] bool has_name(const std::string& full_name) const {
        return names.contains(name_key(full_name));
    }
    [[nodiscard]] const Vdi* find(VdiId id) const;
    /// NAME may also be written as @ID.
    [[nodiscard]] Result<const Vdi*> find(const std::string& full_name) const;
    /// Code::denied, whether or not it exists, unless that client sees it. An empty one sees all.
    [[nodiscard]] Result<const Vdi*> find_for(const std::string& client, const std::string& full_name) const;
    /// The name may be written with an id. It need not be in use.
    [[nodiscard]] Result<> check_visible(const std::string& client, const std::string& full_name) const;
    [[nodiscard]] Result<const Vdi*> find_writable(const std::string& name) const;
    /// The snapshots that go by a name, in the order of their tags.
    [[nodiscard]] std::vector<const Vdi*> snapshots_of(const std::string& name) const;
    /// Those of them that were taken of this VDI, and not of an earlier one with its name.
    [[nodiscard]] std::vector<const Vdi*> own_snapshots(const Vdi& vdi) const;
    /// What is in the trash under that name, or as @ID; the latest to come there first.
    [[nodiscard]] std::vector<const Vdi*> find_trashed(const std::string& full_name) const;
    /// From `top` down to the layer without a parent.
    [[nodiscard]] std::vector<Layer> chain(LayerId top) const;
    /// False for a layer that is newer than this catalog.
    [[nodiscard]] bool is_deleted(LayerId layer) const {
        return layer.value < next_id && !layers.contains(layer);
    }
    /// The VDI, not a snapshot, whose newest layer it is. None if the layer is frozen.
    [[nodiscard]] VdiId writer_of(LayerId layer) const;
    /// Whether guests write to it: it is the newest layer of a VDI, and does not sink.
    [[nodiscard]] bool is_written_to(LayerId layer) const;
    /// How many blocks from the start of an object with that version are lost in a gap.
    [[nodiscard]] std::uint32_t lost_in_gap(const ObjectId& object, Version version) const;
    /// No earlier epoch has written to a layer of that pool that still exists. None if none does.
    [[nodiscard]] std::optional<Epoch> first_use_of(PoolId pool) const;
    [[nodiscard]] Layout layout_of(const Scheme& scheme) const;
    [[nodiscard]] bool has_pools_of(const Scheme& scheme) const;
    /// None unless it is a pool of fragments.
    [[nodiscard]] ErasureCode code_of(PoolId pool) const;
    /// That of the pools with so many copies, or what a new one would get.
    [[nodiscard]] unsigned min_copies_for(unsigned copies) const;
    [[nodiscard]] std::uint64_t get(const Setting& setting) const;
    [[nodiscard]] bool has_applied(NodeId origin, RequestNumber number) const;

    /// Moves on by one position, or fails with nothing changed.
    Result<> apply(const Change& change);
    /// Adds or replaces.
    void put(Vdi vdi);
    /// Leaves its attributes.
    void remove(VdiId id);
    /// Null removes it.
    void put(const AttributeKey& key, AttributeValue value);
};

}  // namespace sheepfold::catalog
