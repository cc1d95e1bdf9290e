#include "sim/world/file.h"

#include <bit>
#include <cstring>

#include "sheepfold/base/invariant.h"

namespace sheepfold::sim {
namespace {

constexpr std::size_t kSectorBytes = 512;
constexpr std::size_t kWordBytes = sizeof(std::uint64_t);

bool is_aligned(Bytes bytes) {
    return (std::bit_cast<std::uintptr_t>(bytes.data()) | bytes.size()) % kBlockBytes == 0;
}

}  // namespace

SimFile::Block SimFile::Block::of(Bytes bytes, std::uint64_t serial) {
    Block block{.serial = serial};
    if (std::memcmp(bytes.data(), bytes.data() + kWordBytes, kBlockBytes - kWordBytes) == 0) {
        std::memcpy(&block.word, bytes.data(), kWordBytes);
    } else {
        auto raw = std::make_shared_for_overwrite<Raw>();
        copy_bytes(bytes, *raw);
        block.raw = std::move(raw);
    }
    return block;
}

void SimFile::Block::copy_to(MutableBytes into) const {
    if (raw) return copy_bytes(*raw, into);
    if (word == 0) return fill_zeros(into);
    std::array<std::uint64_t, 32> words{};
    words.fill(word);
    std::memcpy(into.data(), words.data(), sizeof words);
    for (std::size_t done = sizeof words; done < kBlockBytes; done *= 2) {
        std::memcpy(into.data() + done, into.data(), done);
    }
}

SimFile::Block SimFile::visible(std::uint64_t block) const {
    if (const auto found = cached_.find(block); found != cached_.end()) return found->second;
    return block < durable_.size() ? durable_[block] : Block();
}

void SimFile::make_visible(std::uint64_t block, const Block& contents) {
    if (contents.serial > visible(block).serial) cached_[block] = contents;
}

void SimFile::make_durable(std::uint64_t block, const Block& contents) {
    if (contents.serial >= durable_[block].serial) durable_[block] = contents;
    const auto found = cached_.find(block);
    if (found != cached_.end() && found->second.serial <= contents.serial) cached_.erase(found);
}

void SimFile::peek(std::uint64_t block, MutableBytes into) const {
    visible(block).copy_to(into);
}

Task<Result<>> SimFile::read(std::uint64_t offset, MutableBytes into) {
    INVARIANT(is_cached_ || (offset % kBlockBytes == 0 && is_aligned(into)));
    if (offset + into.size() > size_) co_return fail(Code::failed, "cannot read past the end of a file");
    if (failing_reads_ > 0) {
        --failing_reads_;
        co_return fail(Code::failed, "cannot read: Input/output error");
    }
    last_read_ = offset / kBlockBytes;
    // The bytes are those of some moment during the call.
    const bool early = drive_.world.dice().one_in(2);
    if (!early) co_await sleep_for(drive_.draw_delay());
    for (std::size_t done = 0; done < into.size();) {
        const std::size_t within = (offset + done) % kBlockBytes;
        const MutableBytes part =
            into.subspan(done, std::min<std::size_t>(kBlockBytes - within, into.size() - done));
        if (part.size() == kBlockBytes) {
            peek((offset + done) / kBlockBytes, part);
        } else {
            Raw whole;
            peek((offset + done) / kBlockBytes, whole);
            copy_bytes(Bytes(whole).subspan(within, part.size()), part);
        }
        done += part.size();
    }
    if (early) co_await sleep_for(drive_.draw_delay());
    co_return drive_.try_read();
}

Task<Result<>> SimFile::write(std::uint64_t offset, std::span<const Bytes> pieces, Durability durability) {
    const auto write = unsynced_.insert(unsynced_.end(), {.first = offset / kBlockBytes});
    ++serial_;
    for (const Bytes piece : pieces) {
        INVARIANT(is_cached_ ? piece.size() % kBlockBytes == 0 : is_aligned(piece));
        for (std::size_t done = 0; done < piece.size(); done += kBlockBytes) {
            write->blocks.push_back(Block::of(piece.subspan(done, kBlockBytes), serial_));
        }
    }
    const std::uint64_t end = write->first + write->blocks.size();
    INVARIANT(offset % kBlockBytes == 0 && end * kBlockBytes <= size_);
    // A write into a hole could find the file system full.
    INVARIANT(holes_.lower_bound(offset / kHoleBytes) ==
              holes_.lower_bound(divide_up(end * kBlockBytes, kHoleBytes)));
    if (end > durable_.size()) durable_.resize(end);

    ++drive_.steps;
    co_await sleep_for(drive_.draw_delay() + write_delay_);
    ++drive_.steps;
    const Result<> outcome = durability == Durability::on_return ? drive_.try_sync() : Result<>();
    const bool durable = outcome && durability == Durability::on_return;
    for (std::uint64_t block = write->first; block < end; ++block) {
        const Block& contents = write->blocks[block - write->first];
        durable ? make_durable(block, contents) : make_visible(block, contents);
    }
    write->completed = ++serial_;
    if (durable) unsynced_.erase(write);
    co_return outcome;
}

Task<Result<>> SimFile::sync() {
    const std::uint64_t covered = serial_;
    ++drive_.steps;
    co_await sleep_for(drive_.draw_delay());
    ++drive_.steps;
    if (auto synced = drive_.try_sync(); !synced) co_return synced;
    unsynced_.remove_if([&](const Write& write) {
        if (write.completed == 0 || write.completed > covered) return false;
        for (std::size_t i = 0; i < write.blocks.size(); ++i) make_durable(write.first + i, write.blocks[i]);
        return true;
    });
    co_return {};
}

Task<Result<>> SimFile::grow(std::uint64_t size) {
    co_await sleep_for(drive_.draw_delay());
    if (size <= size_) co_return {};
    if (size - size_ > available()) co_return fail(Code::full, "cannot grow: No space left on device");
    drive_.free_bytes -= size - std::exchange(size_, size);
    co_await sleep_for(drive_.draw_delay());
    co_return {};
}

Task<Result<>> SimFile::release(std::uint64_t offset, std::uint64_t length) {
    INVARIANT(offset % kHoleBytes == 0 && length % kHoleBytes == 0 && offset + length <= size_);
    co_await sleep_for(drive_.draw_delay());
    if (auto works = drive_.try_read(); !works) co_return works;
    for (std::uint64_t hole = offset / kHoleBytes; hole < (offset + length) / kHoleBytes; ++hole) {
        if (holes_.insert(hole).second)
            drive_.free_bytes += std::min(kHoleBytes, UINT64_MAX - drive_.free_bytes);
    }
    const Block nothing{.serial = ++serial_};
    for (std::uint64_t block = offset / kBlockBytes;
         block < std::min((offset + length) / kBlockBytes, written_blocks()); ++block)
        make_durable(block, nothing);
    co_await sleep_for(drive_.draw_delay());
    co_return {};
}

Task<Result<>> SimFile::reserve(std::uint64_t offset, std::uint64_t length, Durability /*durability*/) {
    co_await sleep_for(drive_.draw_delay());
    const auto first = holes_.lower_bound(offset / kHoleBytes);
    const auto end = holes_.lower_bound(divide_up(offset + length, kHoleBytes));
    const std::uint64_t bytes = std::distance(first, end) * kHoleBytes;
    if (bytes > available()) co_return fail(Code::full, "cannot reserve: No space left on device");
    drive_.free_bytes -= bytes;
    holes_.erase(first, end);
    co_return {};
}

void SimFile::lose_process() {
    for (Write& write : unsynced_) {
        if (write.completed != 0) continue;
        write.completed = ++serial_;
        Dice& dice = drive_.world.dice();
        if (dice.one_in(2)) write.blocks.resize(dice.below(write.blocks.size()));
        for (std::size_t i = 0; i < write.blocks.size(); ++i) make_visible(write.first + i, write.blocks[i]);
    }
}

SimFile::Block SimFile::tear(const Block& old, const Block& fresh) {
    Raw result;
    Raw other;
    old.copy_to(result);
    fresh.copy_to(other);
    for (std::size_t at = 0; at < kBlockBytes; at += kSectorBytes) {
        if (drive_.world.dice().one_in(2)) std::memcpy(&result[at], &other[at], kSectorBytes);
    }
    return Block::of(result, fresh.serial);
}

void SimFile::lose_power() {
    Dice& dice = drive_.world.dice();
    cached_.clear();
    for (const Write& write : std::exchange(unsynced_, {})) {
        if (dice.one_in(4)) continue;
        // The hardest write to tell from a whole one lacks a single block.
        const std::uint64_t damage_odds = dice.one_in(2) ? 2 : write.blocks.size() + 1;
        for (std::size_t i = 0; i < write.blocks.size(); ++i) {
            const std::uint64_t block = write.first + i;
            if (!dice.one_in(damage_odds)) {
                make_durable(block, write.blocks[i]);
            } else if (dice.one_in(2)) {
                make_durable(block, tear(durable_[block], write.blocks[i]));
            }
        }
    }
}

void SimFile::copy_from(const SimFile& other) {
    size_ = other.size_;
    serial_ = other.serial_;
    durable_ = other.durable_;
    holes_ = other.holes_;
    cached_.clear();
    unsynced_.clear();
}

void SimFile::flip_bit(std::uint64_t block, std::size_t bit) {
    Raw raw;
    peek(block, raw);
    raw.at(bit / 8) ^= std::byte{1} << bit % 8;
    make_durable(block, Block::of(raw, visible(block).serial));
}

}  // namespace sheepfold::sim
