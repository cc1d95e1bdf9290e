#include "storage/store/overlay.h"

namespace sheepfold::store {

void Overlay::apply(const Transaction& transaction) {
    inline_blocks += transaction.inline_blocks();
    for (const Activation& activation : transaction.activations) {
        activations[activation.shard] = activation.epoch;
    }
    for (const Update& update : transaction.updates) {
        DirtyObject& object = objects[update.object];
        object.state = update.state;
        for (const Run& run : update.runs) {
            for (std::uint32_t i = 0; i < run.range.count; ++i) {
                const std::uint32_t block = run.range.first + i;
                auto& dirty = object.pages[block / kBlocksPerPage];
                if (!dirty) {
                    dirty = std::make_unique<DirtyPage>();
                    ++page_count;
                }
                Entry& entry = dirty->page.entries[block % kBlocksPerPage];
                if (entry.place.kind == Place::Kind::data_file) superseded.push_back(entry.place.block);
                entry = {.place = run.place.plus(i), .checksum = run.place.has_data() ? run.checksums[i] : 0};
                dirty->touched |= 1ULL << block % kBlocksPerPage;
            }
        }
    }
}

void Overlay::lay_over(const ObjectId& object, BlockRange range, std::span<Entry> entries) const {
    const auto found = objects.find(object);
    if (found == objects.end()) return;
    for (std::uint32_t block = range.first; block < range.end(); ++block) {
        const auto& dirty = found->second.pages[block / kBlocksPerPage];
        const std::uint32_t slot = block % kBlocksPerPage;
        if (dirty && (dirty->touched >> slot & 1U) != 0)
            entries[block - range.first] = dirty->page.entries[slot];
    }
}

}  // namespace sheepfold::store
