#include "storage/store/memory.h"

#include <algorithm>

#include "sheepfold/async/scheduler.h"

namespace sheepfold::store {

Task<Result<>> MemoryFile::read(std::uint64_t offset, MutableBytes into) {
    while (!into.empty()) {
        const std::size_t within = offset % sizeof(Chunk);
        const MutableBytes part = into.first(std::min(into.size(), sizeof(Chunk) - within));
        if (const auto chunk = chunks_.find(offset / sizeof(Chunk)); chunk == chunks_.end()) {
            fill_zeros(part);
        } else {
            copy_bytes(Bytes(*chunk->second).subspan(within, part.size()), part);
        }
        offset += part.size();
        into = into.subspan(part.size());
    }
    co_return {};
}

Task<Result<>> MemoryFile::write(std::uint64_t offset, std::span<const Bytes> pieces,
                                 Durability /*durability*/) {
    for (Bytes rest : pieces) {
        while (!rest.empty()) {
            const std::size_t within = offset % sizeof(Chunk);
            const Bytes part = rest.first(std::min(rest.size(), sizeof(Chunk) - within));
            std::unique_ptr<Chunk>& chunk = chunks_[offset / sizeof(Chunk)];
            if (!chunk) chunk = std::make_unique<Chunk>();
            copy_bytes(part, MutableBytes(*chunk).subspan(within));
            offset += part.size();
            rest = rest.subspan(part.size());
        }
    }
    // As with a disk, the event loop gets a turn, so that a long run of writes does not hold up heartbeats.
    co_await breathe();
    co_return {};
}

Task<Result<>> MemoryFile::sync() {
    co_return {};
}

Task<Result<>> MemoryFile::grow(std::uint64_t size) {
    size_ = std::max(size_, size);
    co_return {};
}

Task<Result<>> MemoryFile::release(std::uint64_t offset, std::uint64_t length) {
    const auto first = chunks_.lower_bound(divide_up(offset, sizeof(Chunk)));
    if (length >= sizeof(Chunk)) chunks_.erase(first, chunks_.lower_bound((offset + length) / sizeof(Chunk)));
    co_return {};
}

Task<Result<>> MemoryFile::reserve(std::uint64_t /*offset*/, std::uint64_t /*length*/,
                                   Durability /*durability*/) {
    co_return {};
}

Task<Result<std::vector<std::optional<std::string>>>> MemoryTable::get(std::vector<std::string> keys) {
    std::vector<std::optional<std::string>> values(keys.size());
    for (std::size_t i = 0; i < keys.size(); ++i) {
        if (const auto row = rows_.find(keys[i]); row != rows_.end()) values[i] = row->second;
    }
    co_return values;
}

Task<Result<std::vector<Row>>> MemoryTable::scan(std::string prefix, std::string after, std::size_t limit) {
    std::vector<Row> rows;
    auto row = after < prefix ? rows_.lower_bound(prefix) : rows_.upper_bound(after);
    for (; row != rows_.end() && row->first.starts_with(prefix) && rows.size() < limit; ++row) {
        rows.push_back({row->first, row->second});
    }
    co_return rows;
}

Task<Result<>> MemoryTable::write(Batch batch) {
    apply_to(rows_, std::move(batch));
    co_return {};
}

}  // namespace sheepfold::store
