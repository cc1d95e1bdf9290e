#pragma once

#include <cstdint>
#include <span>

#include "sheepfold/async/task.h"
#include "sheepfold/base/buffer.h"
#include "sheepfold/base/error.h"

namespace sheepfold {

enum class Durability : std::uint8_t {
    at_next_sync,  ///< Until then a power cut may drop, tear or reorder the write.
    on_return,
};

/// The seam for the disk: a file. Offsets, lengths and memory are block-aligned, unless it is in the page
/// cache.
class File {
public:
    virtual ~File() = default;
    virtual Task<Result<>> read(std::uint64_t offset, MutableBytes into) = 0;
    virtual Task<Result<>> write(std::uint64_t offset, std::span<const Bytes> pieces,
                                 Durability durability) = 0;
    virtual Task<Result<>> sync() = 0;
    /// Durably reserves space, which reads as zeros, up to `size`. Code::full if there is none.
    virtual Task<Result<>> grow(std::uint64_t size) = 0;
    /// Gives the space of a range back to the file system. What it then reads as is unknown.
    virtual Task<Result<>> release(std::uint64_t offset, std::uint64_t length) = 0;
    /// Gives a range space where it has none, and leaves its contents. Code::full if there is none.
    virtual Task<Result<>> reserve(std::uint64_t offset, std::uint64_t length, Durability durability) = 0;
    [[nodiscard]] virtual bool has_holes() const = 0;
    [[nodiscard]] virtual std::uint64_t size() const = 0;
    /// How many bytes the file system lets it hold just now, holes aside. Below what it holds if not even
    /// those are safe to write.
    [[nodiscard]] virtual std::uint64_t size_limit() const { return UINT64_MAX; }
};

}  // namespace sheepfold
