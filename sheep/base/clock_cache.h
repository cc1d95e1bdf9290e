#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>

namespace sheepfold {

/// A map that keeps within a budget of bytes, by dropping entries that have not been used lately.
template <typename Key, typename Value, typename Hash>
class ClockCache {
public:
    explicit ClockCache(std::uint64_t budget = 0) : budget_(budget) {}

    /// Null if it is not there. Valid until the next change.
    Value* find(const Key& key) {
        const auto found = entries_.find(key);
        if (found == entries_.end()) return nullptr;
        found->second.used = true;
        return &found->second.value;
    }

    /// `heap_bytes` are those that the value holds beside itself.
    void put(const Key& key, Value value, std::size_t heap_bytes = 0) {
        Entry& entry = entries_[key];
        bytes_ -= entry.bytes;
        entry = {std::move(value), static_cast<std::uint32_t>(kEntryBytes + heap_bytes), true};
        bytes_ += entry.bytes;
        shrink();
    }

    void erase(const Key& key) {
        if (const auto entry = entries_.extract(key)) bytes_ -= entry.mapped().bytes;
    }

    void set_budget(std::uint64_t budget) {
        budget_ = budget;
        shrink();
    }

    [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
    [[nodiscard]] bool is_nearly_full() const { return bytes_ >= budget_ - budget_ / 16; }
    [[nodiscard]] bool has_dropped_any() const { return has_dropped_any_; }

private:
    struct Entry {
        Value value;
        std::uint32_t bytes = 0;
        bool used = false;
    };
    /// With its link, its hash, its share of the buckets and what the allocator rounds up.
    static constexpr std::size_t kEntryBytes = sizeof(Key) + sizeof(Entry) + 5 * sizeof(void*);

    void shrink() {
        while (bytes_ > budget_) {
            hand_ = (hand_ + 1) % entries_.bucket_count();
            for (auto entry = entries_.begin(hand_); entry != entries_.end(hand_); ++entry) {
                if (std::exchange(entry->second.used, false)) continue;
                erase(Key(entry->first));
                has_dropped_any_ = true;
                break;
            }
        }
    }

    std::unordered_map<Key, Entry, Hash> entries_;
    std::uint64_t budget_;
    std::uint64_t bytes_ = 0;
    std::size_t hand_ = 0;
    bool has_dropped_any_ = false;
};

}  // namespace sheepfold
