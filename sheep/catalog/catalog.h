#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "catalog/change.h"
#include "catalog/gap.h"
#include "catalog/shared_map.h"
#include "sheepfold/base/error.h"
#include "sheepfold/cluster/placement.h"
#include "sheepfold/cluster/settings.h"

namespace sheepfold::catalog {

/// Holds the blocks that were written while it was a VDI's newest. A read of any other falls through.
struct Layer {
    /// Background work that changes where blocks are, and never what a read returns. The numbers are stored.
    enum class Work : std::uint8_t {
        none = 0,
        /// Its blocks move down into its parent, which nothing else reads, and which then takes its place.
        sinking = 1,
        /// It takes a copy of all that it inherits, and then loses its parent.
        filling = 2,
    };

    LayerId id;
    LayerId parent;
    /// Layers of one family with equal copies keep the same part of a disk in the same shard.
    VdiId family;
    std::uint8_t copies = 0;
    Work work = Work::none;
    /// From level 2 on: the epoch in which it was made, and the last in which a write or some work on it
    /// ended.
    Epoch born;
    Epoch changed;

    [[nodiscard]] ObjectId object(std::uint32_t index, std::uint16_t buckets) const {
        return {.shard = shard_of(family, index, copies, buckets), .layer = id, .index = index};
    }
    bool operator==(const Layer&) const = default;
};

using Attributes = std::map<std::string, std::string>;

/// A writable disk or, with a tag, a snapshot of one.
struct Vdi {
    VdiId id;
    std::string name;
    std::string tag;
    std::uint64_t size = 0;
    std::uint8_t copies = 0;
    /// Its newest layer.
    LayerId layer;
    WallTime created;
    Owner owner;
    Tenure tenure;
    /// Null for none. Shared, since each change copies the catalog.
    std::shared_ptr<const Attributes> attributes;
    /// Of a snapshot.
    Identity identity;
    /// Set while a restore fills it. It has no name until then, and only its owner knows of it.
    StageId stage;
    /// Before the last AlterCopies; 0 if there was none.
    std::uint8_t former_copies = 0;

    [[nodiscard]] bool is_snapshot() const { return !tag.empty(); }
    [[nodiscard]] std::string full_name() const { return is_snapshot() ? name + '@' + tag : name; }
    /// Null if ownership has lapsed.
    [[nodiscard]] const Member* owner_in(const EpochRecord& record) const {
        const Member* member = record.member(owner.node);
        return member != nullptr && member->start == owner.start ? member : nullptr;
    }
};

/// The data that peering no longer waits for.
struct Losses {
    /// The last lost incarnation of each node.
    std::map<NodeId, Incarnation> runs;

    [[nodiscard]] bool covers(const Member& run) const {
        const auto found = runs.find(run.id);
        return found != runs.end() && run.incarnation <= found->second;
    }
    /// Whether the node is lost for good.
    [[nodiscard]] bool contains(NodeId node) const {
        return covers({.id = node, .incarnation = kEveryIncarnation});
    }
    bool operator==(const Losses&) const = default;
};

inline std::unexpected<Error> needs_level(Level level) {
    return fail(Code::failed,
                "this needs level {}; once every node runs the new version, run 'collie cluster upgrade'",
                level.value);
}

/// The small state that every member holds.
struct Catalog {
    Version position;
    Level level = kLevel1;
    /// For VDIs and layers. No id is ever used twice.
    std::uint64_t next_id = 1;
    std::uint8_t default_copies = 0;
    /// By number of copies: the classes of shards that exist.
    std::map<std::uint8_t, Redundancy> redundancies;
    SharedMap<VdiId, Vdi> vdis;
    /// By full name.
    SharedMap<std::string, VdiId> names;
    std::map<StageId, VdiId> staged;
    SharedMap<LayerId, Layer> layers;
    /// False once it is known that no layer has work due, which spares most changes a look at all of them.
    bool may_have_chores = true;
    std::map<std::string, std::uint64_t, std::less<>> settings;
    Losses lost;
    std::vector<std::shared_ptr<const Gap>> gaps;
    std::set<NodeId> drained;
    std::map<NodeId, RequestNumber> last_requests;

    /// The catalog of epoch 1.
    static Result<Catalog> format(unsigned copies, unsigned min_copies, Level level = kHighestLevel);

    [[nodiscard]] const Vdi* find(VdiId id) const;
    [[nodiscard]] Result<const Vdi*> find(const std::string& full_name) const;
    [[nodiscard]] Result<const Vdi*> find_writable(const std::string& name) const;
    /// The snapshots that go by a name, in the order of their tags.
    [[nodiscard]] std::vector<const Vdi*> snapshots_of(const std::string& name) const;
    /// From `top` down to the layer without a parent.
    [[nodiscard]] std::vector<Layer> chain(LayerId top) const;
    /// False for a layer that is newer than this catalog.
    [[nodiscard]] bool is_deleted(LayerId layer) const {
        return layer.value < next_id && !layers.contains(layer);
    }
    /// Whether guests write to it: it is the newest layer of a VDI, and does not sink.
    [[nodiscard]] bool is_written_to(LayerId layer) const;
    /// How many blocks from the start of an object with that version are lost in a gap.
    [[nodiscard]] std::uint32_t lost_in_gap(const ObjectId& object, Version version) const;
    /// No earlier epoch has written to a layer with that many copies that still exists. None if none does.
    [[nodiscard]] std::optional<Epoch> first_use_of(std::uint8_t copies) const;
    /// That of the class, or what a new one would get.
    [[nodiscard]] unsigned min_copies_for(unsigned copies) const;
    [[nodiscard]] std::uint64_t get(const Setting& setting) const;
    [[nodiscard]] bool has_applied(NodeId origin, RequestNumber number) const;

    /// Moves on by one position, or fails with nothing changed.
    Result<> apply(const Change& change);
    void insert(Vdi vdi);
    /// Leaves its layers.
    void remove(VdiId id);
};

}  // namespace sheepfold::catalog
