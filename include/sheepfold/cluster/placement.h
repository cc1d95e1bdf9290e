#pragma once

#include <cstdint>
#include <vector>

#include "sheepfold/base/hash.h"
#include "sheepfold/base/limits.h"
#include "sheepfold/cluster/epoch_record.h"

namespace sheepfold {

/// How the objects of one class of shards are kept safe.
struct Redundancy {
    std::uint8_t copies = 0;
    /// With fewer holders than this, a shard is read-only.
    std::uint8_t min_copies = 0;
    /// No earlier epoch had such shards.
    Epoch since;

    bool operator==(const Redundancy&) const = default;
};

struct Holders {
    /// Members of the record, best-ranked first.
    std::vector<const Member*> nodes;
    bool writable = false;
    /// Nobody with a place in this shard is on the leave list, or excused from it.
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
constexpr ShardId shard_of(VdiId vdi, std::uint32_t index, std::uint8_t copies, std::uint16_t buckets) {
    return {.copies = copies,
            .bucket = static_cast<std::uint16_t>((mix(vdi.value) % buckets + index) % buckets)};
}

/// Where the shards of one class live in one epoch: a pure function, the same on every node and CPU. Stored
/// data depends on it, so its results must never change. The record must outlive this.
class Placement {
public:
    Placement(const EpochRecord& record, const Redundancy& redundancy);

    [[nodiscard]] Holders holders(std::uint16_t bucket) const;

private:
    struct Candidate {
        const Member* node;
        bool member;
    };
    struct Domain {
        std::vector<Candidate> candidates;
        double weight = 0;
        /// The odds that the zone should have of holding a shard; 0 if it must hold them all.
        double odds = 0;
    };
    struct Draw;

    static Draw draw(const Domain& domain, std::uint16_t bucket);

    Redundancy redundancy_;
    std::vector<Domain> domains_;
};

}  // namespace sheepfold
