#include "sheepfold/async/task.h"

#include <array>
#include <new>

namespace sheepfold::detail {
namespace {

constexpr std::size_t kGranule = 64;
#ifdef SHEEPFOLD_NO_POOLS
constexpr std::size_t kMaxSpareFrames = 0;  // Reuse would hide a use after free.
#else
constexpr std::size_t kMaxSpareFrames = 512;
#endif

struct SpareFrame {
    SpareFrame* next;
};

struct FreeList {
    SpareFrame* head = nullptr;
    std::size_t length = 0;
};

thread_local std::array<FreeList, 32> free_lists;

}  // namespace

void* PooledFrame::operator new(std::size_t size) {
    const std::size_t index = size / kGranule;
    if (index >= free_lists.size() || free_lists[index].head == nullptr) {
        return ::operator new((index + 1) * kGranule);
    }
    FreeList& list = free_lists[index];
    --list.length;
    return std::exchange(list.head, list.head->next);
}

void PooledFrame::operator delete(void* frame, std::size_t size) {
    const std::size_t index = size / kGranule;
    if (index >= free_lists.size() || free_lists[index].length == kMaxSpareFrames) {
        ::operator delete(frame);
        return;
    }
    FreeList& list = free_lists[index];
    ++list.length;
    list.head = ::new (frame) SpareFrame{list.head};
}

}  // namespace sheepfold::detail
