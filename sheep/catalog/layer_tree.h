#pragma once

#include <cstdint>
#include <unordered_map>

#include "catalog/catalog.h"

namespace sheepfold::catalog {

/// What follows for each layer from those above it.
class Tree {
public:
    enum class Descent : std::uint8_t { none, into_parent, into_new_layer };

    struct Node {
        const Vdi* named = nullptr;
        std::size_t children = 0;
        /// The most that any VDI which reads the layer asks for.
        std::uint8_t wanted_copies = 0;
        /// Blocks are sinking into it.
        bool receives = false;
    };

    explicit Tree(const Catalog& catalog) : catalog_(catalog), nodes_(catalog.layers.size()) {
        for (const auto& [id, layer] : catalog.layers) {
            if (!layer.parent) continue;
            ++nodes_[layer.parent].children;
            nodes_[layer.parent].receives |= layer.work == Layer::Work::sinking;
        }
        for (const auto& [id, vdi] : catalog.vdis) {
            nodes_[vdi.layer].named = &vdi;
            for (LayerId at = vdi.layer; at && nodes_[at].wanted_copies < vdi.copies;
                 at = catalog.layers.at(at).parent) {
                nodes_[at].wanted_copies = vdi.copies;
            }
        }
    }

    const Node& operator[](LayerId id) { return nodes_[id]; }

    VdiId writer_of(LayerId id) {
        const Vdi* vdi = nodes_[id].named;
        return vdi == nullptr || vdi->is_snapshot() ? VdiId() : vdi->id;
    }

    bool is_busy(const Layer& layer) { return layer.work != Layer::Work::none || nodes_[layer.id].receives; }

    Descent descent_of(const Layer& layer) {
        if (is_busy(layer)) return Descent::none;
        const std::uint8_t wanted = nodes_[layer.id].wanted_copies;
        if (layer.parent && nodes_[layer.parent].named == nullptr && nodes_[layer.parent].children == 1) {
            // A parent that is busy, or has the wrong number of copies, has its turn first.
            const Layer& parent = catalog_.layers.at(layer.parent);
            return !is_busy(parent) && parent.copies == wanted ? Descent::into_parent : Descent::none;
        }
        return layer.copies == wanted ? Descent::none : Descent::into_new_layer;
    }

private:
    struct Hash {
        std::size_t operator()(LayerId id) const noexcept { return id.value; }
    };

    const Catalog& catalog_;
    std::unordered_map<LayerId, Node, Hash> nodes_;
};

}  // namespace sheepfold::catalog
