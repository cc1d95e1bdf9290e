#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sheepfold::store {

/// Consecutive blocks of the data file.
struct Span {
    std::uint64_t first = 0;
    std::uint64_t count = 0;

    bool operator==(const Span&) const = default;
};

/// Which blocks of the data file are in use. It keeps two views: blocks are *taken* from the moment they are
/// handed out until nothing can refer to them, and *recorded* while the index refers to them. Only the second
/// is stored, so a crash leaks nothing.
class Allocator {
public:
    static constexpr std::uint64_t kChunkBlocks = 8192;

    /// Never shrinks.
    void grow(std::uint64_t blocks);
    [[nodiscard]] std::uint64_t size() const { return size_; }
    [[nodiscard]] std::uint64_t taken() const { return taken_count_; }
    [[nodiscard]] std::uint64_t free() const { return size_ - taken_count_; }
    [[nodiscard]] bool is_taken(std::uint64_t block) const;

    /// In as few spans as it quickly finds. That many blocks must be free.
    std::vector<Span> take(std::uint64_t count);
    /// For replay. False, with nothing changed, unless all of the span is free.
    [[nodiscard]] bool take_exactly(Span span);
    void release(std::uint64_t block);

    void set_recorded(std::uint64_t block, bool recorded);
    /// The chunks whose recorded view has changed since the last call.
    std::set<std::uint64_t> take_changed_chunks();
    [[nodiscard]] std::string encode_chunk(std::uint64_t chunk) const;
    /// False if the bytes are malformed or name blocks past the end.
    [[nodiscard]] bool load_chunk(std::uint64_t chunk, std::string_view bytes);

private:
    void mark_taken(std::uint64_t block);
    [[nodiscard]] std::uint64_t next_free(std::uint64_t from) const;
    [[nodiscard]] std::uint64_t free_run_at(std::uint64_t first, std::uint64_t limit) const;
    [[nodiscard]] Span find_span(std::uint64_t wanted, unsigned tries) const;

    std::uint64_t size_ = 0;
    std::uint64_t taken_count_ = 0;
    std::uint64_t cursor_ = 0;
    std::vector<std::uint64_t> taken_;
    std::vector<std::uint64_t> recorded_;
    std::vector<std::uint16_t> taken_in_chunk_;
    std::set<std::uint64_t> changed_chunks_;
};

}  // namespace sheepfold::store
