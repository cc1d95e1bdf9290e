#pragma once

#include <string>
#include <vector>

#include "repository.pb.h"
#include "repository/layout.h"
#include "sheepfold/base/buffer.h"
#include "sheepfold/base/error.h"

/// What a repository's files hold. Each `decode` takes any bytes, and yields only what is within all bounds.
namespace sheepfold::repository {

/// Up to 1 MiB of blocks from one region, which need not be neighbours. It is sealed as a whole.
struct Chunk {
    File file;
    std::uint32_t offset = 0;
    std::uint32_t stored_bytes = 0;
    std::uint16_t blocks = 0;
    /// Of all chunks in the file.
    std::uint16_t file_blocks = 0;

    auto operator<=>(const Chunk&) const = default;
};

/// Where each block of one region of a snapshot is.
struct RegionMap {
    static constexpr std::size_t kMostBytes = 512 * kKiB;

    struct Place {
        /// Counts from 1. With 0, the block is zeros.
        std::uint16_t chunk = 0;
        std::uint16_t slot = 0;
    };

    std::vector<Chunk> chunks;
    std::vector<Place> places = std::vector<Place>(kBlocksPerRegion);

    /// Null for zeros.
    [[nodiscard]] const Chunk* chunk_of(std::uint32_t block) const {
        return places[block].chunk == 0 ? nullptr : &chunks[places[block].chunk - 1];
    }
    [[nodiscard]] std::uint16_t count_blocks() const;
    /// Leaves out the chunks that no block lies in.
    [[nodiscard]] std::string encode() const;
    static std::optional<RegionMap> decode(Bytes bytes, std::uint32_t region);
};

/// The maps of one snapshot. A region without one is zeros.
struct Index {
    static constexpr std::size_t kMostRegions = 4 * kMiB;
    static constexpr std::size_t kMostBytes = 32 * kMostRegions;

    struct Entry {
        File map;
        std::uint16_t blocks = 0;
    };

    std::uint64_t size = 0;
    /// Ascending.
    std::vector<Entry> regions;

    /// Null if there is none.
    [[nodiscard]] const File* map_of(std::uint32_t region) const;
    [[nodiscard]] std::string encode() const;
    static std::optional<Index> decode(Bytes bytes);
};

/// A snapshot as a save has it.
struct Image {
    pb::Snapshot snapshot;
    std::vector<std::pair<std::string, std::string>> attributes;

    [[nodiscard]] Identity identity() const { return Identity(snapshot.identity()); }
    [[nodiscard]] std::string full_name() const { return snapshot.name() + '@' + snapshot.tag(); }
    [[nodiscard]] File index() const;
    void set_index(const File& index);
};

struct Save {
    static constexpr std::size_t kMostBytes = 256 * kMiB;

    pb::Header header;
    std::vector<Image> images;

    [[nodiscard]] std::string encode() const;
    static std::optional<Save> decode(Bytes bytes);
};

/// An entry of the log. The newest says which saves there are.
struct State {
    static constexpr std::size_t kMostSaves = 100'000;
    static constexpr std::size_t kMostBytes = 4 * kMiB;

    struct Entry {
        File file;
        /// It stays when a prune gives the save another file.
        std::uint64_t id = 0;
        /// A hash of its cluster's UUID, and the highest id of a snapshot in it. They order saves that
        /// overlap.
        std::uint64_t cluster = 0;
        std::uint64_t newest = 0;

        bool operator==(const Entry&) const = default;
    };

    /// Its place in the log, which is its name.
    std::uint64_t number = 0;
    Era era;
    /// Drawn by the prune that began the era, which knows by it that it did.
    std::uint64_t sweeper = 0;
    /// The oldest first.
    std::vector<Entry> saves;
    /// Not stored. Why it had to be pieced together from the files that there are.
    std::string damage;

    [[nodiscard]] std::string encode() const;
    static std::optional<State> decode(Bytes bytes);
};

}  // namespace sheepfold::repository
