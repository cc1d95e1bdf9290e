#include "storage/store/overlay.h"

#include <algorithm>

namespace sheepfold::store {

std::size_t Overlay::DirtyObject::entries_before(std::uint32_t block) const {
    std::size_t count = 0;
    for (std::uint32_t word = 0; word < block / kWordBits; ++word) count += std::popcount(touched[word]);
    if (block % kWordBits == 0) return count;
    return count + std::popcount(touched[block / kWordBits] << (kWordBits - block % kWordBits));
}

void Overlay::apply(const Transaction& transaction) {
    inline_blocks += transaction.inline_blocks();
    for (const Activation& activation : transaction.activations) {
        activations[activation.shard] = activation.epoch;
    }
    for (const Update& update : transaction.updates) {
        DirtyObject& object = objects[update.object];
        object.state = update.state;
        entry_count -= object.weight();
        for (const Run& run : update.runs) apply(object, run);
        entry_count += object.weight();
    }
}

void Overlay::apply(DirtyObject& object, const Run& run) {
    std::vector<Entry>& entries = object.entries;
    const std::size_t first = object.entries_before(run.range.first);
    std::size_t end = first;
    for (std::uint32_t block = run.range.first; block < run.range.end(); ++block) {
        if (object.has(block)) {
            const Place old = entries[end++].place;
            if (old.kind == Place::Kind::data_file) superseded.push_back(old.block);
        }
        object.touched[block / DirtyObject::kWordBits] |= 1ULL << block % DirtyObject::kWordBits;
    }
    if (run.range.count == kBlocksPerObject && run.place.kind == Place::Kind::absent) {
        object = {.state = std::move(object.state), .cleared = true};
        return;
    }
    entries.insert(entries.begin() + static_cast<std::ptrdiff_t>(end), run.range.count - (end - first),
                   Entry());
    for (std::uint32_t i = 0; i < run.range.count; ++i) {
        entries[first + i] = {.place = run.place.plus(i),
                              .checksum = run.place.is_fresh() ? run.checksums[i] : 0,
                              .origin = run.origin};
    }
}

void Overlay::lay_over(const ObjectId& object, BlockRange range, std::span<Entry> entries) const {
    const auto found = objects.find(object);
    if (found == objects.end()) return;
    const DirtyObject& dirty = found->second;
    if (dirty.cleared) std::ranges::fill(entries, Entry());
    std::size_t next = dirty.entries_before(range.first);
    for (std::uint32_t block = range.first; block < range.end(); ++block) {
        if (dirty.has(block)) entries[block - range.first] = dirty.entries[next++];
    }
}

}  // namespace sheepfold::store
