#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "sheepfold/io/key_value.h"
#include "storage/store/allocator.h"
#include "storage/store/geometry.h"
#include "storage/store/object_table.h"
#include "storage/store/overlay.h"

namespace sheepfold::store {

/// Covers the index, the journal and the data file.
inline constexpr std::uint32_t kStoreVersion = 1;

struct Superblock {
    NodeId owner;
    std::uint64_t journal_secret = 0;
    std::uint64_t journal_blocks = 0;
    /// Where replay begins: the index holds all that lies before.
    std::uint64_t journal_start = 0;
};

using PagePointer = std::shared_ptr<const Page>;

/// Blocks of data, by shard and layer.
using Tallies = std::map<std::pair<ShardId, LayerId>, std::uint64_t>;

/// The store as of its last checkpoint, in RocksDB, with a bounded cache of block-map pages.
class Index {
public:
    explicit Index(KeyValue& table, std::size_t cached_pages = kCachedPages)
        : table_(table), most_cached_pages_(cached_pages) {}

    /// None for a new store.
    Task<Result<std::optional<Superblock>>> read_superblock();
    Task<Result<>> write_superblock(Superblock superblock);
    Task<Result<bool>> stopped_cleanly_at(std::uint64_t position);
    /// None takes it back.
    Task<Result<>> write_clean_stop(std::optional<std::uint64_t> position);
    Task<Result<>> load(ObjectTable& objects, Allocator& allocator);

    /// The pages as they are at the moment of return.
    Task<Result<std::vector<PagePointer>>> pages(std::vector<PageId> ids);

    [[nodiscard]] const Tallies& tallies() const { return tallies_; }

    /// Moves the index on by one checkpoint, atomically. `tallies` are those that have changed.
    Task<Result<>> commit(const Superblock& superblock, const Overlay& overlay,
                          const std::vector<std::pair<PageId, PagePointer>>& pages, const Tallies& tallies,
                          Allocator& allocator);

private:
    struct PageHash {
        std::size_t operator()(const PageId& id) const noexcept;
    };
    using Recency = std::list<std::pair<PageId, PagePointer>>;

    /// Null unless it is in the cache.
    PagePointer cached(const PageId& id);
    void remember(const PageId& id, PagePointer page);

    KeyValue& table_;
    std::size_t most_cached_pages_;
    Tallies tallies_;
    std::uint64_t commits_ = 0;
    const PagePointer empty_page_ = std::make_shared<Page>();
    Recency recency_;
    std::unordered_map<PageId, Recency::iterator, PageHash> cache_;
};

}  // namespace sheepfold::store
