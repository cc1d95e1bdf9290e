#pragma once

#include <vector>

#include "volume/gateway.h"

namespace sheepfold::volume {

/// Tells where a VDI may differ from a snapshot, or else from an empty disk: wherever a layer that only one
/// of them reads has a block. It reads no data, takes no ownership, and sees every acknowledged write.
class Comparison {
public:
    Comparison(Gateway& gateway, const Client& client, VdiId vdi, VdiId snapshot)
        : gateway_(gateway), client_(client), vdi_(vdi), snapshot_(snapshot) {}

    /// Ascending.
    [[nodiscard]] Task<Result<std::vector<std::uint32_t>>> objects(Selection selection = {}) const;
    [[nodiscard]] Task<Result<std::vector<bool>>> blocks(Lookup lookup) const;

private:
    using Layers = std::vector<catalog::Layer>;

    [[nodiscard]] Task<Result<Layers>> layers_between() const;
    /// Repeats `ask` until the layers have stayed the same throughout, since a merge takes one away.
    template <typename Answer, typename Ask>
    Task<Result<Answer>> on_steady_layers(Ask ask) const;

    Gateway& gateway_;
    const Client& client_;
    VdiId vdi_;
    VdiId snapshot_;
};

}  // namespace sheepfold::volume
