#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "base/shared_map.h"
#include "control/catalog/scheme.h"
#include "sheepfold/cluster/placement.h"

namespace sheepfold::catalog {

/// Holds the blocks that were written while it was a VDI's newest. A read of any other falls through.
struct Layer {
    /// Background work that changes where blocks are, and never what a read returns. The numbers are stored.
    enum class Work : std::uint8_t {
        none = 0,
        /// Its blocks move down into its parent, which nothing else reads, and which then takes its place.
        sinking = 1,
        /// It takes a copy of all that it inherits, and then loses its parent.
        filling = 2,
        /// It has no name and several children, and drops the blocks that all of them have overwritten.
        thinning = 3,
        /// It is frozen, and its copies are being turned into fragments.
        encoding = 4,
    };

    LayerId id;
    LayerId parent;
    /// Layers of one family with equal pools keep the same part of a disk in the same shard.
    VdiId family;
    Scheme scheme;
    Work work = Work::none;
    /// From level 2 on: the epoch in which it was made, and the last in which a write or some work on it
    /// ended.
    Epoch born;
    Epoch changed;

    [[nodiscard]] ObjectId object(std::uint32_t index, std::uint16_t buckets) const {
        return {.shard = shard_of(family, index, scheme.pool, buckets), .layer = id, .index = index};
    }
    bool operator==(const Layer&) const = default;
};

/// All layers, indexed so that a change costs what it touches. What follows from the layers above each one is
/// right again after `settle`; until then the tree may even lack parts, as it does while it is loaded.
class LayerTree {
public:
    enum class Descent : std::uint8_t { none, into_parent, into_new_layer };

    struct Node : Layer {
        /// The VDI or snapshot whose newest layer it is, and its scheme.
        VdiId named;
        Scheme named_scheme;
        /// Of the VDIs that read the layer, that with the most copies, and of those the nearest.
        Scheme wanted;
    };
    using Nodes = SharedMap<LayerId, Node>;

    [[nodiscard]] const Nodes& nodes() const { return nodes_; }
    [[nodiscard]] bool contains(LayerId id) const { return nodes_.contains(id); }
    [[nodiscard]] const Node& at(LayerId id) const { return nodes_.at(id); }
    [[nodiscard]] std::size_t size() const { return nodes_.size(); }
    [[nodiscard]] bool empty() const { return nodes_.empty(); }
    [[nodiscard]] std::vector<LayerId> children_of(LayerId id, std::size_t limit = SIZE_MAX) const;
    /// Shows `visit` the VDIs and snapshots that read a layer, each before those that rest on it, until it
    /// returns false. Leaves out those that read it through the child `except`.
    void for_each_reader(LayerId id, const std::function<bool(VdiId)>& visit, LayerId except = {}) const;
    /// None if no layer is in that pool.
    [[nodiscard]] LayerId oldest_in(PoolId pool) const;

    /// It has work under way, or blocks are sinking into it.
    [[nodiscard]] bool is_busy(const Layer& layer) const;
    [[nodiscard]] Descent descent_of(const Node& layer) const;
    /// Those that have work under way, or are due to sink.
    [[nodiscard]] const SharedSet<LayerId>& with_work() const { return with_work_; }

    /// Those that have no name and several children. They never merge, so only thinning frees their blocks.
    [[nodiscard]] const SharedSet<LayerId>& branch_points() const { return branch_points_; }

    void put(const Layer& layer);
    void erase(LayerId id);
    void name(LayerId id, VdiId vdi, Scheme scheme);
    /// Unless another VDI has taken the layer since.
    void unname(LayerId id, VdiId vdi);
    /// Whether every chain that has changed since the last `settle` ends, in a layer without a parent.
    [[nodiscard]] bool is_sound();
    /// Also drops the layers that nothing reads any more.
    void settle();

private:
    /// The children of one parent are together, and the one that wants the most copies comes first.
    struct Edge {
        LayerId parent;
        std::uint8_t fewer_copies = 0;
        LayerId child;

        static Edge to(const Node& child);
        auto operator<=>(const Edge&) const = default;
    };

    /// None unless it has exactly one.
    [[nodiscard]] LayerId only_child_of(LayerId id) const;
    void link(const Node& child);
    void unlink(const Node& child);
    void list_pools(const Layer& layer);
    void unlist_pools(const Layer& layer);
    void pass_wishes_down(LayerId id);
    void review(LayerId id);
    void tidy_changed();

    Nodes nodes_;
    SharedSet<Edge> edges_;
    SharedSet<std::pair<PoolId, LayerId>> by_pool_;
    SharedSet<LayerId> with_work_;
    SharedSet<LayerId> branch_points_;
    /// Since the last `settle`, with their neighbours.
    std::vector<LayerId> changed_;
};

}  // namespace sheepfold::catalog
