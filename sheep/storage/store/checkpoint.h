#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "sheepfold/io/file.h"
#include "storage/store/checksum_file.h"
#include "storage/store/index.h"
#include "storage/store/journal.h"

namespace sheepfold::store {

/// Folds one overlay into the data file and the index. Until its last step, a crash leaves the old index and
/// a journal that still has every block which was being overwritten in place.
class Checkpoint {
public:
    /// Given the share of its blocks that it has moved, waits until it should go on, and says up to what
    /// share.
    using Pace = std::function<Task<double>(double)>;

    struct Parts {
        Index& index;
        Allocator& allocator;
        Journal& journal;
        File& data;
        ChecksumFile& checksums;
    };

    Checkpoint(Overlay& overlay, Parts parts, Pace pace)
        : overlay_(overlay), parts_(parts), pace_(std::move(pace)) {}

    Task<Result<>> run(Superblock superblock);
    /// Blocks of the data file that nothing durable refers to any more.
    [[nodiscard]] const std::vector<std::uint64_t>& freed() const { return freed_; }

private:
    /// A block on its way from the journal to the data file.
    struct Move {
        std::uint64_t from;
        std::uint64_t to;
    };
    /// How an object's extents change.
    struct Patch {
        bool cleared = false;
        std::vector<Extent> changes;
    };
    /// A block in the journal that has no place to go back to.
    struct Homeless {
        Entry entry;
        Patch* patch;
        std::size_t change;
    };

    /// Shows `visit` the extents that the index has for each of a map's objects.
    template <typename Map, typename Visitor>
    Task<Result<>> with_extents(const Map& objects, Visitor visit);
    std::uint32_t& sharers_of(std::uint64_t block);
    [[nodiscard]] bool is_shared(std::uint64_t block) const;
    void check_taken(std::uint64_t block);
    void count_sharers();
    void drop(std::uint64_t block);
    void plan(const ObjectId& object, const Overlay::DirtyObject& dirty, const Extents& old);
    void find_homes();
    void patch_index(const ObjectId& object, const Patch& patch, const Extents& old);
    Task<Result<>> move_blocks();
    Task<Result<>> move_window(std::span<Move> moves);

    Overlay& overlay_;
    Parts parts_;
    Pace pace_;

    Result<> soundness_;
    std::map<ObjectId, Patch> patches_;
    /// In the order of their objects.
    std::vector<Homeless> homeless_;
    std::vector<Move> moves_;
    std::size_t moved_ = 0;
    std::vector<ChecksumFile::Item> checksums_;
    IndexChanges changes_;
    std::vector<std::uint64_t> freed_;
};

}  // namespace sheepfold::store
