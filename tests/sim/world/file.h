#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "sheepfold/base/limits.h"
#include "sheepfold/io/file.h"
#include "sim/world/drive.h"

namespace sheepfold::sim {

/// A file that keeps apart what reads see and what a power cut leaves. A block that repeats one 64-bit word
/// takes only that word of memory.
class SimFile final : public File {
public:
    /// A cached one takes reads of any part, and memory that is not aligned.
    explicit SimFile(Drive& drive, bool is_cached = false) : drive_(drive), is_cached_(is_cached) {}

    Task<Result<>> read(std::uint64_t offset, MutableBytes into) override;
    Task<Result<>> write(std::uint64_t offset, std::span<const Bytes> pieces, Durability durability) override;
    Task<Result<>> sync() override;
    Task<Result<>> grow(std::uint64_t size) override;
    Task<Result<>> release(std::uint64_t offset, std::uint64_t length) override;
    Task<Result<>> reserve(std::uint64_t offset, std::uint64_t length, Durability durability) override;
    [[nodiscard]] bool has_holes() const override { return !holes_.empty(); }
    [[nodiscard]] std::uint64_t size() const override { return size_; }
    [[nodiscard]] std::uint64_t space_taken() const { return size_ - holes_.size() * kHoleBytes; }
    [[nodiscard]] std::uint64_t size_limit() const override {
        return space_taken() + std::min(available(), UINT64_MAX - size_);
    }

    /// Writes under way may land, in whole or in part, and are not durable.
    void lose_process();
    /// Each block that is not durable is kept, dropped or torn between sectors.
    void lose_power();
    /// Takes over the durable contents of another file.
    void copy_from(const SimFile& other);

    /// Blocks from here on have never been written.
    [[nodiscard]] std::uint64_t written_blocks() const { return durable_.size(); }
    void peek(std::uint64_t block, MutableBytes into) const;
    void flip_bit(std::uint64_t block, std::size_t bit);
    /// The first block of the latest read, once.
    std::optional<std::uint64_t> take_last_read() { return std::exchange(last_read_, std::nullopt); }
    void fail_next_reads(unsigned count) { failing_reads_ = count; }
    /// So much of the free space is not for this file.
    void leave_headroom(std::uint64_t bytes) { headroom_ = bytes; }
    /// Added to the time of each write.
    void slow_writes_by(Duration delay) { write_delay_ = delay; }

private:
    /// The store makes no smaller ones.
    static constexpr std::uint64_t kHoleBytes = kMiB;
    using Raw = std::array<std::byte, kBlockBytes>;
    struct Block {
        /// Of the write that made it.
        std::uint64_t serial = 0;
        std::uint64_t word = 0;
        std::shared_ptr<const Raw> raw;

        static Block of(Bytes bytes, std::uint64_t serial);
        void copy_to(MutableBytes into) const;
    };
    struct Write {
        std::uint64_t first = 0;
        std::vector<Block> blocks;
        /// A serial number, once it has returned.
        std::uint64_t completed = 0;
    };

    [[nodiscard]] std::uint64_t available() const {
        return drive_.free_bytes - std::min(drive_.free_bytes, headroom_);
    }
    [[nodiscard]] Block visible(std::uint64_t block) const;
    void make_visible(std::uint64_t block, const Block& contents);
    void make_durable(std::uint64_t block, const Block& contents);
    Block tear(const Block& old, const Block& fresh);

    Drive& drive_;
    bool is_cached_;
    std::uint64_t headroom_ = 0;
    Duration write_delay_{};
    unsigned failing_reads_ = 0;
    std::optional<std::uint64_t> last_read_;
    std::uint64_t size_ = 0;
    std::uint64_t serial_ = 0;
    std::vector<Block> durable_;
    std::set<std::uint64_t> holes_;
    /// Where reads see something newer.
    std::map<std::uint64_t, Block> cached_;
    std::list<Write> unsynced_;
};

}  // namespace sheepfold::sim
