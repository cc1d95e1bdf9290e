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

constexpr std::uint64_t bit_of(std::uint64_t block) {
    return 1ULL << block % kWordBits;
}

}  // namespace

void Allocator::grow(std::uint64_t blocks) {
    size_ = std::max(size_, blocks);
    taken_in_chunk_.resize(divide_up(size_, kChunkBlocks));
    taken_.resize(taken_in_chunk_.size() * kChunkWords);
    recorded_.resize(taken_.size());
}

bool Allocator::is_taken(std::uint64_t block) const {
    return block < size_ && (taken_[block / kWordBits] & bit_of(block)) != 0;
}

void Allocator::mark_taken(std::uint64_t block) {
    taken_[block / kWordBits] |= bit_of(block);
    ++taken_in_chunk_[block / kChunkBlocks];
    ++taken_count_;
}

void Allocator::release(std::uint64_t block) {
    INVARIANT(is_taken(block));
    taken_[block / kWordBits] &= ~bit_of(block);
    --taken_in_chunk_[block / kChunkBlocks];
    --taken_count_;
}

std::uint64_t Allocator::next_free(std::uint64_t from) const {
    while (true) {
        if (from >= size_) from = 0;
        if (taken_in_chunk_[from / kChunkBlocks] == kChunkBlocks) {
            from = (from / kChunkBlocks + 1) * kChunkBlocks;
        } else if (const int busy = std::countr_one(taken_[from / kWordBits] >> from % kWordBits); busy > 0) {
            from += busy;
        } else {
            return from;
        }
    }
}

std::uint64_t Allocator::free_run_at(std::uint64_t first, std::uint64_t limit) const {
    std::uint64_t count = 0;
    while (count < limit && first + count < size_ && !is_taken(first + count)) ++count;
    return count;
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
        for (std::uint64_t i = 0; i < span.count; ++i) mark_taken(span.first + i);
        cursor_ = span.first + span.count;
        count -= span.count;
        spans.push_back(span);
    }
    return spans;
}

bool Allocator::take_exactly(Span span) {
    if (free_run_at(span.first, span.count) != span.count) return false;
    for (std::uint64_t i = 0; i < span.count; ++i) mark_taken(span.first + i);
    return true;
}

void Allocator::set_recorded(std::uint64_t block, bool recorded) {
    INVARIANT(is_taken(block));
    std::uint64_t& word = recorded_[block / kWordBits];
    word = recorded ? word | bit_of(block) : word & ~bit_of(block);
    changed_chunks_.insert(block / kChunkBlocks);
}

std::set<std::uint64_t> Allocator::take_changed_chunks() {
    return std::exchange(changed_chunks_, {});
}

std::string Allocator::encode_chunk(std::uint64_t chunk) const {
    Encoder out;
    for (std::uint64_t i = 0; i < kChunkWords; ++i) out.put(recorded_[chunk * kChunkWords + i]);
    return out.take();
}

bool Allocator::load_chunk(std::uint64_t chunk, std::string_view bytes) {
    if (chunk >= taken_in_chunk_.size()) return false;
    Decoder in(bytes);
    for (std::uint64_t i = chunk * kChunkWords; i < (chunk + 1) * kChunkWords; ++i) {
        const auto word = in.get<std::uint64_t>();
        if (word != 0 && i * kWordBits + std::bit_width(word) > size_) return false;
        taken_[i] = recorded_[i] = word;
        taken_in_chunk_[chunk] = static_cast<std::uint16_t>(taken_in_chunk_[chunk] + std::popcount(word));
        taken_count_ += std::popcount(word);
    }
    return in.complete();
}

}  // namespace sheepfold::store
