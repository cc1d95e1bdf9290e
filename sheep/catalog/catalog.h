#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <variant>

#include "sheepfold/base/error.h"
#include "sheepfold/cluster/placement.h"
#include "sheepfold/cluster/settings.h"

namespace sheepfold::catalog {

/// The run of a node whose gateway last took a VDI. It counts only while that run is a member.
struct Owner {
    NodeId node;
    StartId start;

    static Owner of(const Member& member) { return {.node = member.id, .start = member.start}; }
    bool operator==(const Owner&) const = default;
};

struct Vdi {
    VdiId id;
    std::string name;
    std::uint64_t size = 0;
    std::uint8_t copies = 0;
    /// The writable layer.
    LayerId layer;
    WallTime created;
    Owner owner;
    Tenure tenure;

    /// Null if ownership has lapsed.
    [[nodiscard]] const Member* owner_in(const EpochRecord& record) const {
        const Member* member = record.member(owner.node);
        return member != nullptr && member->start == owner.start ? member : nullptr;
    }
};

struct CreateVdi {
    std::string name;
    std::uint64_t size = 0;
    /// 0 for the cluster's default.
    unsigned copies = 0;
    WallTime time;
};

struct DeleteVdi {
    std::string name;
};

/// Fails with Code::retry unless the VDI is still in tenure `from`.
struct SetOwner {
    VdiId vdi;
    Tenure from;
    Owner owner;
};

struct Set {
    std::string key;
    std::uint64_t value = 0;
};

struct DeclareLost {
    NodeId node;
};

/// `format` on a formatted cluster.
struct Erase {
    unsigned copies = 0;
    unsigned min_copies = 0;
};

using Action = std::variant<CreateVdi, DeleteVdi, SetOwner, Set, DeclareLost, Erase>;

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
};

/// The small state that every member holds.
struct Catalog {
    Version position;
    /// For VDIs and layers. No id is ever used twice.
    std::uint64_t next_id = 1;
    std::uint8_t default_copies = 0;
    /// By number of copies: the classes of shards that exist.
    std::map<std::uint8_t, Redundancy> redundancies;
    std::map<VdiId, Vdi> vdis;
    std::map<std::string, VdiId> names;
    std::set<LayerId> layers;
    std::map<std::string, std::uint64_t, std::less<>> settings;
    /// Nodes that peering no longer waits for.
    std::set<NodeId> lost;
    std::map<NodeId, RequestNumber> last_requests;

    /// The catalog of epoch 1.
    static Result<Catalog> format(unsigned copies, unsigned min_copies);

    [[nodiscard]] const Vdi* find(VdiId id) const;
    [[nodiscard]] Result<const Vdi*> find(const std::string& name) const;
    /// False for a layer that is newer than this catalog.
    [[nodiscard]] bool is_deleted(LayerId layer) const {
        return layer.value < next_id && !layers.contains(layer);
    }
    [[nodiscard]] std::uint64_t get(const Setting& setting) const;
    [[nodiscard]] bool has_applied(NodeId origin, RequestNumber number) const;

    /// Moves on by one position, or fails with nothing changed.
    Result<> apply(const Change& change);
    void insert(Vdi vdi);
};

}  // namespace sheepfold::catalog
