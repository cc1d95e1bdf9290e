#pragma once

#include <cstdint>
#include <vector>

#include "sheepfold/base/hash.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/cluster/epoch_record.h"
#include "sheepfold/cluster/storage.h"

namespace sheepfold {

/// How the objects of one pool are kept safe.
///
/// A pool with a code keeps fragments. Its buckets form *groups*, with a shard for each position of the code.
/// Such a shard has one holder, and those of a group are in different zones. Any other shard is a group by
/// itself.
struct Redundancy {
    PoolId id;
    /// The holders of a group.
    std::uint8_t copies = 0;
    /// With fewer holders than this, a shard is read-only, and fragments cannot be decoded.
    std::uint8_t min_copies = 0;
    /// No earlier epoch had such shards.
    Epoch since;
    ErasureCode code;
    /// Empty for any disk.
    std::string disk_class;

    /// The shards of a group.
    [[nodiscard]] unsigned width() const { return code ? code.fragments() : 1; }
    [[nodiscard]] std::uint16_t first_of_group(std::uint16_t bucket) const {
        return static_cast<std::uint16_t>(bucket - bucket % width());
    }
    /// Buckets past the last whole group are not used.
    [[nodiscard]] std::uint16_t shards(std::uint16_t buckets) const { return first_of_group(buckets); }
    /// How many holders of a group it takes to read.
    [[nodiscard]] unsigned needed_to_read() const { return code ? code.data : 1; }
    bool operator==(const Redundancy&) const = default;
};

struct Holders {
    /// Members of the record, best-ranked first.
    std::vector<const Member*> nodes;
    bool writable = false;
    /// Nobody with a place in this group is on the leave list, or excused from it.
    bool complete = false;

    /// Once these have a shard, older copies elsewhere may go.
    [[nodiscard]] bool is_full_set() const { return complete && writable; }
    [[nodiscard]] bool contains(NodeId id) const {
        return std::ranges::find(nodes, id, &Member::id) != nodes.end();
    }
};

/// The blocks of a store's room that work which can wait leaves to the guests.
constexpr std::uint64_t guest_margin(std::uint64_t capacity_bytes) {
    return std::max(std::min(capacity_bytes / 16, kGiB), capacity_bytes / 64) / kBlockBytes;
}

/// The objects of a VDI go round the buckets in turn, so even a small one is spread evenly.
constexpr ShardId shard_of(VdiId vdi, std::uint32_t index, PoolId pool, std::uint16_t buckets) {
    return {.pool = pool, .bucket = static_cast<std::uint16_t>((mix(vdi.value) % buckets + index) % buckets)};
}

/// Where the shards of one pool live in one epoch: a pure function, the same on every node and CPU. Stored
/// data depends on it, so its results must never change. The record must outlive this.
class Placement {
public:
    Placement(const EpochRecord& record, const Redundancy& redundancy);

    [[nodiscard]] Holders holders(std::uint16_t bucket) const;

private:
    struct Candidate {
        const Member* node;
        double weight;
        bool member;
    };
    struct Domain {
        std::vector<Candidate> candidates;
        double weight = 0;
        /// The odds that the zone should have of holding a shard; 0 if it must hold them all.
        double odds = 0;
        /// The same for a draw of one position after the other.
        double pace = 0;
    };
    struct Draw;

    static Draw draw(const Domain& domain, std::uint16_t bucket);

    [[nodiscard]] Holders holder_of_fragments(std::uint16_t bucket) const;
    void draw_group(std::uint16_t first_bucket) const;

    Redundancy redundancy_;
    std::uint16_t shards_;
    std::vector<Domain> domains_;
    /// The last group that was asked about, with null where a position has no holder.
    mutable std::uint16_t drawn_group_ = 0;
    mutable std::vector<const Member*> drawn_;
};

}  // namespace sheepfold
