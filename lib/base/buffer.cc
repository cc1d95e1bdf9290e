#include "sheepfold/base/buffer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <new>
#include <vector>

#include "sheepfold/base/invariant.h"
#include "sheepfold/base/limits.h"

namespace sheepfold {
namespace {

#ifdef SHEEPFOLD_NO_POOLS
constexpr std::size_t kMaxPooledBytes = 0;  // Reuse would hide a use after free.
#else
constexpr std::size_t kMaxPooledBytes = 4 * kMiB;
#endif
constexpr std::size_t kMinPooledBuffers = 8;
constexpr std::align_val_t kAlignment{kBlockBytes};

constexpr std::size_t bytes_of_class(unsigned size_class) {
    return kBlockBytes << size_class;
}

}  // namespace

/// Spare memory in sizes that are powers of two, up to a bound for each size.
struct Buffer::Pool {
    std::array<std::vector<Allocation*>, std::bit_width(kMaxRequestBytes)> spare;
    std::size_t bytes_in_use = 0;

    ~Pool() {
        for (const auto& allocations : spare) std::ranges::for_each(allocations, release);
    }
    static void release(Allocation* allocation) {
        ::operator delete(allocation->memory, kAlignment);
        delete allocation;
    }
};

Buffer::Pool& Buffer::pool() {
    static thread_local Pool pool;
    return pool;
}

Buffer::Buffer(std::size_t size) {
    if (size == 0) return;
    const auto size_class = static_cast<unsigned>(std::bit_width((size - 1) / kBlockBytes));
    auto& spare = pool().spare.at(size_class);
    if (spare.empty()) {
        auto* memory = static_cast<std::byte*>(::operator new(bytes_of_class(size_class), kAlignment));
        allocation_ = new Allocation{.memory = memory, .size_class = size_class, .references = 0};
    } else {
        allocation_ = spare.back();
        spare.pop_back();
    }
    pool().bytes_in_use += bytes_of_class(size_class);
    allocation_->references.store(1, std::memory_order_relaxed);
    bytes_ = {allocation_->memory, size};
}

void Buffer::recycle(Allocation* allocation) {
    auto& spare = pool().spare[allocation->size_class];
    const std::size_t bytes = bytes_of_class(allocation->size_class);
    pool().bytes_in_use -= bytes;
    const bool wanted = spare.size() < kMinPooledBuffers || spare.size() * bytes < kMaxPooledBytes / 2;
    if (wanted && bytes <= kMaxPooledBytes) {
        spare.push_back(allocation);
    } else {
        Pool::release(allocation);
    }
}

std::size_t Buffer::bytes_in_use() {
    return pool().bytes_in_use;
}

Buffer Buffer::zeroed(std::size_t size) {
    Buffer buffer(size);
    fill_zeros(buffer.bytes());
    return buffer;
}

Buffer Buffer::copy_of(Bytes bytes) {
    Buffer buffer(bytes.size());
    copy_bytes(bytes, buffer.bytes());
    return buffer;
}

Buffer Buffer::slice(std::size_t offset, std::size_t size) const {
    INVARIANT(offset <= bytes_.size() && size <= bytes_.size() - offset);
    Buffer part = *this;
    part.bytes_ = bytes_.subspan(offset, size);
    return part;
}

void copy_bytes(Bytes from, MutableBytes to) {
    INVARIANT(from.size() <= to.size());
    if (!from.empty()) std::memcpy(to.data(), from.data(), from.size());
}

void fill_zeros(MutableBytes bytes) {
    if (!bytes.empty()) std::memset(bytes.data(), 0, bytes.size());
}

bool is_all_zeros(Bytes bytes) {
    return bytes.empty() ||
           (bytes[0] == std::byte{0} && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

}  // namespace sheepfold
