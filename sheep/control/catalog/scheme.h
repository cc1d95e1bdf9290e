#pragma once

#include <cstdint>
#include <string>

#include "sheepfold/base/ids.h"
#include "sheepfold/cluster/storage.h"

namespace sheepfold::catalog {

/// The pools in which a layer is kept. Of two, the one with more copies is the greater.
struct Scheme {
    /// 0 for no scheme at all.
    std::uint8_t copies = 0;
    /// That of the copies.
    PoolId pool;
    /// With a code, blocks move on from the copies into fragments.
    PoolId fragments;
    ErasureCode code;

    /// On any disks.
    static constexpr Scheme plain(unsigned copies) {
        return {.copies = static_cast<std::uint8_t>(copies), .pool = pool_numbered(copies)};
    }

    explicit operator bool() const { return copies != 0; }
    /// Where data at rest is.
    [[nodiscard]] PoolId final_pool() const { return code ? fragments : pool; }
    auto operator<=>(const Scheme&) const = default;
};

/// A scheme in the operator's terms, whose pools need not exist yet.
struct Layout {
    unsigned copies = 0;
    ErasureCode code;
    std::string disk_class;
    /// That of the copies, which only a code lets differ.
    std::string write_class;

    /// With what an order asks for. 0 copies leaves them, and the code, as they are.
    [[nodiscard]] Result<Layout> changed(unsigned new_copies, const StorageWish& wish) const;
    bool operator==(const Layout&) const = default;
};

}  // namespace sheepfold::catalog
