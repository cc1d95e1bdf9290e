#pragma once

#include <atomic>
#include <cstddef>
#include <span>
#include <utility>

namespace sheepfold {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

/// A counted reference to memory that starts out aligned for direct I/O. Copies and slices share the
/// bytes, and may go to other threads, which is how a block reaches its disk without being copied.
class Buffer {
public:
    Buffer() = default;
    /// The contents are unspecified.
    explicit Buffer(std::size_t size);
    static Buffer zeroed(std::size_t size);
    static Buffer copy_of(Bytes bytes);
    /// What buffers take, without the spare ones, in a program with one thread.
    static std::size_t bytes_in_use();

    Buffer(const Buffer& other) : allocation_(other.allocation_), bytes_(other.bytes_) {
        if (allocation_ != nullptr) allocation_->references.fetch_add(1, std::memory_order_relaxed);
    }
    Buffer(Buffer&& other) noexcept
        : allocation_(std::exchange(other.allocation_, nullptr)), bytes_(std::exchange(other.bytes_, {})) {}
    Buffer& operator=(Buffer other) noexcept {
        std::swap(allocation_, other.allocation_);
        std::swap(bytes_, other.bytes_);
        return *this;
    }
    ~Buffer() {
        // The last reference is the usual one, and needs no locked instruction.
        if (allocation_ != nullptr && (allocation_->references.load(std::memory_order_acquire) == 1 ||
                                       allocation_->references.fetch_sub(1) == 1))
            recycle(allocation_);
    }

    [[nodiscard]] Buffer slice(std::size_t offset, std::size_t size) const;
    [[nodiscard]] MutableBytes bytes() const { return bytes_; }
    [[nodiscard]] std::byte* data() const { return bytes_.data(); }
    [[nodiscard]] std::size_t size() const { return bytes_.size(); }
    [[nodiscard]] bool empty() const { return bytes_.empty(); }

private:
    struct Allocation {
        std::byte* memory;
        unsigned size_class;
        std::atomic<unsigned> references;
    };
    struct Pool;

    static Pool& pool();
    static void recycle(Allocation* allocation);

    Allocation* allocation_ = nullptr;
    MutableBytes bytes_;
};

/// `to` must be at least as long as `from`.
void copy_bytes(Bytes from, MutableBytes to);
void fill_zeros(MutableBytes bytes);
bool is_all_zeros(Bytes bytes);

}  // namespace sheepfold
