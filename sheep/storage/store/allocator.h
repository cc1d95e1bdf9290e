#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace sheepfold::store {

/// Consecutive blocks of the data file.
struct Span {
    std::uint64_t first = 0;
    std::uint64_t count = 0;

    [[nodiscard]] std::uint64_t end() const { return first + count; }
    bool operator==(const Span&) const = default;
};

/// Which blocks of the data file are in use. They are *taken* from the moment they are handed out until
/// nothing can refer to them; the index stores only those that it refers to, so a crash leaks nothing. The
/// others are free, or in a *hole*, whose space has gone back to the file system.
class Allocator {
public:
    static constexpr std::uint64_t kChunkBlocks = 8192;
    /// Holes are made of these.
    static constexpr std::uint64_t kGranuleBlocks = 256;

    /// Never shrinks.
    void grow(std::uint64_t blocks);
    [[nodiscard]] std::uint64_t size() const { return size_; }
    /// All but the holes.
    [[nodiscard]] std::uint64_t backed() const { return size_ - hole_blocks_; }
    [[nodiscard]] std::uint64_t taken() const { return unusable_count_ - hole_blocks_; }
    [[nodiscard]] std::uint64_t free() const { return size_ - unusable_count_; }
    [[nodiscard]] bool is_taken(std::uint64_t block) const;

    /// In as few spans as it quickly finds. That many blocks must be free.
    std::vector<Span> take(std::uint64_t count);
    /// Whether `take` would find so many in one span.
    [[nodiscard]] bool has_span_of(std::uint64_t count) const;
    /// Where `take` looks first.
    void aim_at(std::uint64_t block) { cursor_ = block; }
    /// For replay. False, with nothing changed, unless all of the span is free.
    [[nodiscard]] bool take_exactly(Span span);
    void release(std::uint64_t block);

    /// Makes holes of up to so many free blocks, among the next `chunks` from the end of the file downwards.
    std::vector<Span> make_holes(std::uint64_t blocks, std::uint64_t chunks);
    /// The lowest hole, cut to about so many blocks. There must be one.
    Span find_hole(std::uint64_t blocks);
    void fill_hole(Span hole);

    /// Takes the blocks of a stored bitmap. False if it is malformed or names blocks past the end.
    [[nodiscard]] bool load_chunk(std::uint64_t chunk, std::string_view bytes);

private:
    [[nodiscard]] bool is_unusable(std::uint64_t block) const;
    void set_unusable(Span span, bool unusable);
    [[nodiscard]] std::uint64_t next_free(std::uint64_t from) const;
    [[nodiscard]] std::uint64_t free_run_at(std::uint64_t first, std::uint64_t limit) const;
    [[nodiscard]] Span find_span(std::uint64_t wanted, unsigned tries) const;

    std::uint64_t size_ = 0;
    std::uint64_t cursor_ = 0;
    /// Taken, or in a hole.
    std::vector<std::uint64_t> unusable_;
    std::vector<std::uint16_t> unusable_in_chunk_;
    std::uint64_t unusable_count_ = 0;

    /// By granule.
    std::vector<bool> holes_;
    std::uint64_t hole_blocks_ = 0;
    std::uint64_t no_hole_before_ = 0;
    /// The granule below which `make_holes` goes on.
    std::uint64_t sweep_ = 0;
};

}  // namespace sheepfold::store
