#include "control/catalog/gap.h"

#include "control/catalog/actions.h"

namespace sheepfold::catalog {
namespace {

/// A VDI never shrinks, so a layer has no block past the end of the smallest one that reads it.
std::map<LayerId, std::uint64_t> layer_sizes(const Catalog& catalog) {
    std::map<LayerId, std::uint64_t> sizes;
    for (const auto& [id, vdi] : catalog.vdis) {
        for (LayerId at = vdi.layer; at; at = catalog.layers.at(at).parent) {
            std::uint64_t& size = sizes.try_emplace(at, UINT64_MAX).first->second;
            if (size <= vdi.size) break;
            size = vdi.size;
        }
    }
    return sizes;
}

bool includes(const Gap& gap, const Gap& part) {
    return gap.pool == part.pool && std::ranges::includes(gap.buckets, part.buckets) &&
           std::ranges::all_of(part.layers, [&gap](const auto& entry) {
               const auto layer = gap.layers.find(entry.first);
               return layer != gap.layers.end() && layer->second >= entry.second;
           });
}

}  // namespace

Result<> perform(Catalog& catalog, const NoteGap& note) {
    if (note.epoch != catalog.position.epoch) return fail(Code::retry, "the epoch has ended meanwhile");
    Gap gap{.epoch = note.epoch, .pool = note.pool, .buckets = note.buckets};
    std::ranges::sort(gap.buckets);

    for (const auto& [id, size] : layer_sizes(catalog)) {
        const Layer& layer = catalog.layers.at(id);
        // Thinning drops only what nobody reads, so a copy from before it is as good.
        const bool moves_blocks = catalog.layers.is_busy(layer) && layer.work != Layer::Work::thinning;
        const bool could_change = layer.changed >= note.first || catalog.writer_of(id) || moves_blocks;
        const bool is_exposed =
            (layer.scheme.pool == gap.pool && could_change) || layer.scheme.fragments == gap.pool;
        if (is_exposed && layer.born <= note.last) gap.layers[id] = divide_up(size, kBlockBytes);
    }
    if (gap.layers.empty()) return {};
    // It is noted again in each epoch, until its shards have opened.
    std::erase_if(catalog.gaps, [&gap](const auto& older) { return includes(gap, *older); });
    catalog.gaps.push_back(std::make_shared<Gap>(std::move(gap)));
    return {};
}

void prune_gaps(Catalog& catalog) {
    std::erase_if(catalog.gaps, [&catalog](const auto& gap) {
        return std::ranges::none_of(
            gap->layers, [&catalog](const auto& entry) { return catalog.layers.contains(entry.first); });
    });
}

}  // namespace sheepfold::catalog
