#pragma once

#include <set>

#include "safekeeping/inventory.h"

namespace sheepfold::collie {

/// Finds, among some snapshots, the one from which another differs least. A poor choice costs only time and
/// space, since the cluster tells the difference between any two.
class Kinship {
public:
    /// It needs the figures of space.
    explicit Kinship(const Inventory& inventory) : inventory_(inventory) {}

    void add(const VdiInfo& snapshot);
    /// The nearest one that it rests on, or one that shares much with it although the snapshot that both came
    /// from is gone. It is never larger. Null if there is none.
    [[nodiscard]] const VdiInfo* relative_of(const VdiInfo& snapshot) const;

private:
    struct Branch {
        const VdiInfo* tip = nullptr;
        /// The one on its way down that begins with that fork.
        const VdiInfo* start = nullptr;
    };

    /// From the snapshot down, to the first that has been added; with null in its place if there is none.
    [[nodiscard]] Inventory::Images path_of(const VdiInfo& snapshot) const;

    const Inventory& inventory_;
    std::set<std::uint64_t> added_;
    std::map<std::uint64_t, Branch> by_fork_;
};

}  // namespace sheepfold::collie
