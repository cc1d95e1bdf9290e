#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/clock_cache.h"
#include "sheepfold/base/time.h"
#include "sheepfold/io/key_value.h"
#include "storage/store/allocator.h"
#include "storage/store/object_table.h"
#include "storage/store/overlay.h"

namespace sheepfold::store {

/// Covers the index, the journal, the data file and the checksums.
inline constexpr std::uint32_t kStoreVersion = 2;

struct Superblock {
    NodeId owner;
    std::uint64_t journal_secret = 0;
    std::uint64_t journal_blocks = 0;
    /// Where replay begins: the index holds all that lies before.
    std::uint64_t journal_start = 0;
    std::uint32_t version = kStoreVersion;
};

/// How far the scrub has come.
struct ScrubPlace {
    /// The last object of this round so far, and the bytes up to there.
    ObjectId cursor;
    std::uint64_t bytes = 0;
    /// Zero before the first round.
    WallTime began;
    bool has_finished_one = false;
};

/// Blocks of data, by shard and layer.
using Tallies = std::map<std::pair<ShardId, LayerId>, std::uint64_t>;
/// For the few blocks that several objects have, in the middle of a merge: how many besides the first.
using Sharers = std::unordered_map<std::uint64_t, std::uint32_t>;

/// What one checkpoint changes, besides the states and activations of its overlay.
struct IndexChanges {
    struct Page {
        ObjectId object;
        std::uint32_t number = 0;
        Extents extents;
    };

    /// Those of one object are together, and ascending.
    std::vector<Page> pages;
    Tallies tallies;
    Sharers sharers;
    /// Blocks of the data file that it begins, and ceases, to refer to.
    std::vector<std::uint64_t> claimed;
    std::vector<std::uint64_t> dropped;
};

/// The store as of its last checkpoint, in RocksDB, with as many extents in memory as its cache takes.
class Index {
public:
    explicit Index(KeyValue& table) : table_(table) {}

    void set_cache_bytes(std::uint64_t bytes) { cache_.set_budget(bytes); }

    /// None for a new store.
    Task<Result<std::optional<Superblock>>> read_superblock();
    Task<Result<>> write_superblock(Superblock superblock);
    Task<Result<bool>> stopped_cleanly_at(std::uint64_t position);
    /// None takes it back.
    Task<Result<>> write_clean_stop(std::optional<std::uint64_t> position);
    Task<Result<>> write_scrub_place(ScrubPlace place);
    Task<Result<>> load(ObjectTable& objects, Allocator& allocator, ScrubPlace& scrub);

    /// Null if it takes `fetch`. Valid until the next suspension.
    const Extents* cached(const ObjectId& object);
    /// As they are at the moment of return.
    Task<Result<std::vector<Extents>>> fetch(std::vector<ObjectId> objects);

    [[nodiscard]] const Tallies& tallies() const { return tallies_; }
    [[nodiscard]] const Sharers& sharers() const { return sharers_; }

    /// Moves the index on by one checkpoint, atomically.
    Task<Result<>> commit(const Superblock& superblock, const Overlay& overlay, const IndexChanges& changes);

private:
    struct ObjectHash {
        std::size_t operator()(const ObjectId& id) const noexcept {
            return mix(mix(id.layer.value) + id.index);
        }
    };

    bool load_row(const Row& row, ObjectTable& objects, Allocator& allocator, ScrubPlace& scrub);
    Task<Result<>> warm_cache();
    [[nodiscard]] bool has_all_cached() const { return is_warm_ && !cache_.has_dropped_any(); }
    void remember(const ObjectId& object, Extents extents);
    Task<Result<>> add_bitmaps(const IndexChanges& changes, Batch& batch);
    void take_in(const IndexChanges& changes);

    KeyValue& table_;
    Tallies tallies_;
    Sharers sharers_;
    std::uint64_t commits_ = 0;
    ClockCache<ObjectId, Extents, ObjectHash> cache_;
    /// All extents were read at the start.
    bool is_warm_ = false;
    const Extents none_;
};

}  // namespace sheepfold::store
