#pragma once

#include "control/catalog/actions.h"
#include "control/catalog/rows.h"

namespace sheepfold::sim {

/// Adds that many entries, far more quickly than changes would: VDIs named vdi-N, with snapshots 0 to 29.
inline void grow(catalog::Catalog& catalog, std::size_t entries, std::size_t earlier = 0) {
    const catalog::Catalog before = catalog;
    constexpr std::size_t kFamily = 31;
    std::string name;
    for (std::size_t i = earlier; i < earlier + entries; ++i) {
        if (i % kFamily == 0) {
            name = fmt::format("vdi-{}", i / kFamily);
            INVARIANT(perform(catalog, catalog::CreateVdi{.name = name, .size = kGiB}));
            continue;
        }
        const catalog::Vdi& vdi = *catalog.find(name).value();
        INVARIANT(
            perform(catalog, catalog::TakeSnapshot{.claim = {vdi.id, vdi.generation, catalog.position.epoch},
                                                   .tag = std::to_string(i % kFamily - 1),
                                                   .identity = catalog::Identity(mix(i))}));
    }
    catalog.layers.settle();
    catalog.rows_hash = hash_rows(catalog, before);
}

}  // namespace sheepfold::sim
