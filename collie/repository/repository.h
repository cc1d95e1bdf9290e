#pragma once

#include <atomic>

#include "repository/records.h"
#include "repository/seal.h"
#include "repository/store.h"

/// A backup repository; docs/formats.md has its files. The log names the saves, a save the index of each
/// snapshot, an index the map of each region, and a map the chunks. All but the log is written once and
/// shared freely. Nothing here knows of a cluster.
///
/// There are no locks. A change counts once it is the next entry of the log, which only one can create. A
/// prune deletes only files of eras that its own entry has ended, and a save counts only in the era in which
/// it began.
namespace sheepfold::repository {

class Repository {
public:
    enum class Intent : std::uint8_t { read, change, create };
    struct Options {
        /// A folder, or s3://BUCKET/PREFIX.
        std::string location;
        std::optional<Key> key;
        std::uint64_t bandwidth = 0;
        Duration timeout{};
    };

    static Result<std::unique_ptr<Repository>> open(const Options& options, Intent intent);
    explicit Repository(const Options& options) : pacer_(options.bandwidth), seal_(options.key) {}

    Store& store() { return *store_; }
    /// Empty if the label cannot be read, which only a reader gets past.
    [[nodiscard]] const std::string& uuid() const { return uuid_; }
    [[nodiscard]] std::uint64_t bytes_sent() const { return bytes_sent_; }
    [[nodiscard]] std::uint64_t bytes_received() const { return bytes_received_; }

    // A file that is missing or damaged gives Code::corrupt, and nothing else does.
    Result<Save> read_save(const File& file);
    Result<Index> read_index(const File& file);
    /// Also checks that it is of that size.
    Result<Index> read_index(const File& file, std::uint64_t size);
    Result<Index> read_index(const Image& image) { return read_index(image.index(), image.snapshot.size()); }
    Result<RegionMap> read_map(const File& file);
    Result<Buffer> read_chunk(const Chunk& chunk);

    Result<> write(const File& file, const std::string& encoded);
    /// Packs the blocks in their order, so that all chunks but the last are full. Each piece is whole blocks.
    /// It leaves other buffers in their place, which are of no use but to be recycled.
    Result<std::vector<Chunk>> write_blocks(const File& file, std::vector<Buffer>& pieces);

    // log.cc
    Result<State> read_state();
    /// For whoever is to change it. One that had to be pieced together is written down first.
    Result<State> settled_state();
    /// Tries to make it the entry after `state.number`. Only reading the state again tells whether it counts.
    Result<> append(const State& state);
    /// Removes the entries before that one.
    Result<> trim_log(std::uint64_t first_kept);

private:
    Result<> check_label(const Options& options, Intent intent);
    Result<> write_label(const Options& options);
    Result<Buffer> read_record(const std::string& name, std::size_t most);
    Result<> put(const std::string& name, std::span<const Buffer> parts, Store::Mode mode);
    Result<State> piece_state_together(std::uint64_t number, const std::string& damage);

    collie::Pacer pacer_;
    Seal seal_;
    std::unique_ptr<Store> store_;
    std::string uuid_;
    std::atomic<std::uint64_t> bytes_sent_ = 0;
    std::atomic<std::uint64_t> bytes_received_ = 0;
};

}  // namespace sheepfold::repository
