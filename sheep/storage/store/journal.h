#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sheepfold/io/file.h"
#include "storage/store/transaction.h"

namespace sheepfold::store {

/// A ring of checksummed frames, each a group of transactions with their inline blocks. Positions count
/// blocks and never wrap. One frame is written at a time, so only the last can be torn.
class Journal {
public:
    /// `secret` seeds the checksums, so that a guest's data cannot pass for a frame.
    Journal(File& file, std::uint64_t blocks, std::uint64_t secret, std::uint64_t start);

    static std::uint64_t frame_blocks(std::size_t record_bytes, std::uint64_t inline_blocks);
    [[nodiscard]] std::uint64_t max_frame_blocks() const;
    [[nodiscard]] std::uint64_t head() const { return head_; }
    [[nodiscard]] std::uint64_t used_blocks() const { return head_ - tail_; }
    [[nodiscard]] std::uint64_t free_blocks() const { return blocks_ - used_blocks(); }

    /// Before replay: fails unless it has a frame that ends at its start, or a later one.
    Task<Result<>> check_start();
    /// The next frame of the last run, or none at its end. Call it until then before anything else.
    Task<Result<std::optional<std::vector<Transaction>>>> replay_next();
    /// Durable on return. Fills in the places of inline runs.
    Task<Result<>> append(std::span<Transaction> group);
    Task<Result<>> read(std::uint64_t position, MutableBytes into);
    /// Lets what lies before `position` be overwritten.
    void release(std::uint64_t position) { tail_ = position; }

private:
    struct Header {
        std::uint64_t position = 0;
        std::uint32_t record_bytes = 0;
        std::uint32_t inline_blocks = 0;
        std::uint64_t records_checksum = 0;

        [[nodiscard]] std::uint64_t blocks() const { return frame_blocks(record_bytes, inline_blocks); }
    };

    [[nodiscard]] std::optional<Header> header_in(Bytes block) const;
    Task<Result<>> prepare_space(std::uint64_t from);
    /// Serves replay from a read-ahead window.
    Task<Result<Buffer>> peek(std::uint64_t position, std::uint64_t count);
    Task<Result<bool>> has_frame_within(std::uint64_t position, std::uint64_t count);
    Task<Result<std::optional<std::vector<Transaction>>>> end_replay();

    File& file_;
    std::uint64_t blocks_;
    std::uint64_t secret_;
    std::uint64_t tail_;
    std::uint64_t head_;
    std::uint64_t prepared_ = 0;
    Buffer window_;
    std::uint64_t window_position_ = 0;
};

}  // namespace sheepfold::store
