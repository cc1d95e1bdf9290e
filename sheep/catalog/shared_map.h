#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <vector>

namespace sheepfold::catalog {

/// An ordered map whose copies share what they have not changed. Each change copies the catalog, and would
/// otherwise take longer with every VDI. A reference from `edit` lasts until its key is erased.
template <typename Key, typename Value>
class SharedMap {
    using Chunk = std::map<Key, Value>;
    /// In the order of their keys. None is empty.
    using Chunks = std::vector<std::shared_ptr<Chunk>>;

public:
    class Iterator {
    public:
        const Chunk::value_type& operator*() const { return *entry_; }
        const Chunk::value_type* operator->() const { return &*entry_; }
        Iterator& operator++() {
            ++entry_;
            leave_ended_chunk();
            return *this;
        }
        bool operator==(const Iterator&) const = default;

    private:
        friend class SharedMap;

        void leave_ended_chunk() {
            if (entry_ != (*chunks_)[chunk_]->end()) return;
            if (++chunk_ == chunks_->size()) {
                *this = Iterator();
            } else {
                entry_ = (*chunks_)[chunk_]->begin();
            }
        }

        const Chunks* chunks_ = nullptr;
        std::size_t chunk_ = 0;
        Chunk::const_iterator entry_{};
    };

    [[nodiscard]] Iterator begin() const { return lower_bound(Key()); }
    [[nodiscard]] Iterator end() const { return {}; }
    [[nodiscard]] Iterator lower_bound(const Key& key) const {
        Iterator found;
        if (chunks_.empty()) return found;
        found.chunks_ = &chunks_;
        found.chunk_ = chunk_of(key);
        found.entry_ = chunks_[found.chunk_]->lower_bound(key);
        found.leave_ended_chunk();
        return found;
    }
    [[nodiscard]] Iterator find(const Key& key) const {
        const Iterator found = lower_bound(key);
        return found != end() && found->first == key ? found : end();
    }
    [[nodiscard]] bool contains(const Key& key) const { return find(key) != end(); }
    [[nodiscard]] const Value& at(const Key& key) const { return chunks_.at(chunk_of(key))->at(key); }
    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] bool empty() const { return size_ == 0; }

    Value& edit(const Key& key) { return unshare(chunk_of(key)).at(key); }

    void put(const Key& key, Value value) {
        const std::size_t position = chunk_of(key);
        if (chunks_.empty()) chunks_.push_back(std::make_shared<Chunk>());
        Chunk& chunk = unshare(position);
        if (chunk.insert_or_assign(key, std::move(value)).second) ++size_;
        if (chunk.size() <= kMaxChunkEntries) return;
        auto upper = std::make_shared<Chunk>();
        while (upper->size() < chunk.size()) upper->insert(chunk.extract(std::prev(chunk.end())));
        chunks_.insert(chunks_.begin() + position + 1, std::move(upper));
    }

    void erase(const Key& key) {
        if (!contains(key)) return;
        const std::size_t position = chunk_of(key);
        Chunk& chunk = unshare(position);
        size_ -= chunk.erase(key);
        if (chunk.empty()) chunks_.erase(chunks_.begin() + position);
    }

    void clear() { *this = SharedMap(); }

private:
    static constexpr std::size_t kMaxChunkEntries = 128;

    /// The last chunk that does not begin after `key`, or else the first.
    [[nodiscard]] std::size_t chunk_of(const Key& key) const {
        const auto next = std::ranges::partition_point(
            chunks_, [&](const auto& chunk) { return !(key < chunk->begin()->first); });
        return next == chunks_.begin() ? 0 : next - chunks_.begin() - 1;
    }

    Chunk& unshare(std::size_t position) {
        std::shared_ptr<Chunk>& chunk = chunks_.at(position);
        if (chunk.use_count() > 1) chunk = std::make_shared<Chunk>(*chunk);
        return *chunk;
    }

    Chunks chunks_;
    std::size_t size_ = 0;
};

}  // namespace sheepfold::catalog
