#include "storage/store/allocator.h"

#include <algorithm>
#include <bit>

#include "sheepfold/base/codec.h"
#include "sheepfold/base/invariant.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::store {
namespace {

constexpr std::uint64_t kWordBits = 64;
constexpr std::uint64_t kChunkWords = Allocator::kChunkBlocks / kWordBits;
/// How many gaps that are too small a request passes over before it settles for them.
constexpr unsigned kGapsToTry = 256;

}  // namespace

void Allocator::grow(std::uint64_t blocks) {
    size_ = std::max(size_, blocks);
    unusable_in_chunk_.resize(divide_up(size_, kChunkBlocks));
    unusable_.resize(unusable_in_chunk_.size() * kChunkWords);
    holes_.resize(divide_up(size_, kGranuleBlocks));
}

bool Allocator::is_unusable(std::uint64_t block) const {
    return (unusable_[block / kWordBits] >> block % kWordBits & 1U) != 0;
}

bool Allocator::is_taken(std::uint64_t block) const {
    return block < size_ && is_unusable(block) && !holes_[block / kGranuleBlocks];
}

/// All of the span must be the opposite.
void Allocator::set_unusable(Span span, bool unusable) {
    for (std::uint64_t block = span.first; block < span.end();) {
        const std::uint64_t bits = std::min(span.end() - block, kWordBits - block % kWordBits);
        unusable_[block / kWordBits] ^= UINT64_MAX >> (kWordBits - bits) << block % kWordBits;
        std::uint16_t& in_chunk = unusable_in_chunk_[block / kChunkBlocks];
        in_chunk = static_cast<std::uint16_t>(unusable ? in_chunk + bits : in_chunk - bits);
        block += bits;
    }
    unusable_count_ = unusable ? unusable_count_ + span.count : unusable_count_ - span.count;
}

void Allocator::release(std::uint64_t block) {
    INVARIANT(is_taken(block));
    set_unusable({.first = block, .count = 1}, false);
}

std::uint64_t Allocator::next_free(std::uint64_t from) const {
    while (true) {
        if (from >= size_) from = 0;
        if (unusable_in_chunk_[from / kChunkBlocks] == kChunkBlocks) {
            from = (from / kChunkBlocks + 1) * kChunkBlocks;
        } else if (const int busy = std::countr_one(unusable_[from / kWordBits] >> from % kWordBits);
                   busy > 0) {
            from += busy;
        } else {
            return from;
        }
    }
}

std::uint64_t Allocator::free_run_at(std::uint64_t first, std::uint64_t limit) const {
    limit = std::min(limit, size_ - std::min(first, size_));
    std::uint64_t count = 0;
    while (count < limit) {
        const std::uint64_t block = first + count;
        const std::uint64_t ahead = unusable_[block / kWordBits] >> block % kWordBits;
        if (ahead != 0) return std::min(limit, count + std::countr_zero(ahead));
        count += kWordBits - block % kWordBits;
    }
    return limit;
}

Span Allocator::find_span(std::uint64_t wanted, unsigned tries) const {
    Span best;
    for (std::uint64_t from = cursor_; tries > 0 && best.count < wanted; --tries) {
        from = next_free(from);
        const std::uint64_t count = free_run_at(from, wanted);
        if (count > best.count) best = {.first = from, .count = count};
        from += count;
    }
    return best;
}

std::vector<Span> Allocator::take(std::uint64_t count) {
    INVARIANT(count <= free());
    std::vector<Span> spans;
    while (count > 0) {
        const Span span = find_span(count, spans.empty() ? kGapsToTry : 1);
        set_unusable(span, true);
        cursor_ = span.end();
        count -= span.count;
        spans.push_back(span);
    }
    return spans;
}

bool Allocator::has_span_of(std::uint64_t count) const {
    return count <= free() && find_span(count, kGapsToTry).count == count;
}

bool Allocator::take_exactly(Span span) {
    if (free_run_at(span.first, span.count) != span.count) return false;
    set_unusable(span, true);
    return true;
}

std::vector<Span> Allocator::make_holes(std::uint64_t blocks, std::uint64_t chunks) {
    std::vector<Span> made;
    const std::uint64_t granules = size_ / kGranuleBlocks;
    for (std::uint64_t left = std::min(granules, chunks * (kChunkBlocks / kGranuleBlocks));
         left > 0 && blocks >= kGranuleBlocks; --left) {
        sweep_ = (sweep_ == 0 ? granules : sweep_) - 1;
        const Span granule{.first = sweep_ * kGranuleBlocks, .count = kGranuleBlocks};
        if (!take_exactly(granule)) continue;
        holes_[sweep_] = true;
        hole_blocks_ += kGranuleBlocks;
        no_hole_before_ = std::min(no_hole_before_, sweep_);
        blocks -= kGranuleBlocks;
        if (made.empty() || made.back().first != granule.end()) made.emplace_back();
        made.back() = {.first = granule.first, .count = made.back().count + kGranuleBlocks};
    }
    return made;
}

Span Allocator::find_hole(std::uint64_t blocks) {
    INVARIANT(hole_blocks_ > 0);
    while (!holes_[no_hole_before_]) ++no_hole_before_;
    Span hole{.first = no_hole_before_ * kGranuleBlocks, .count = kGranuleBlocks};
    while (hole.count < blocks && hole.end() < size_ && holes_[hole.end() / kGranuleBlocks])
        hole.count += kGranuleBlocks;
    return hole;
}

void Allocator::fill_hole(Span hole) {
    for (std::uint64_t block = hole.first; block < hole.end(); block += kGranuleBlocks)
        holes_[block / kGranuleBlocks] = false;
    hole_blocks_ -= hole.count;
    set_unusable(hole, false);
}

bool Allocator::load_chunk(std::uint64_t chunk, std::string_view bytes) {
    if (chunk >= unusable_in_chunk_.size()) return false;
    Decoder in(bytes);
    for (std::uint64_t i = chunk * kChunkWords; i < (chunk + 1) * kChunkWords; ++i) {
        const auto word = in.get<std::uint64_t>();
        if (word != 0 && i * kWordBits + std::bit_width(word) > size_) return false;
        unusable_[i] = word;
        unusable_in_chunk_[chunk] =
            static_cast<std::uint16_t>(unusable_in_chunk_[chunk] + std::popcount(word));
        unusable_count_ += std::popcount(word);
    }
    return in.complete();
}

}  // namespace sheepfold::store
