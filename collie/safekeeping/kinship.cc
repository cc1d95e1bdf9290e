#include "safekeeping/kinship.h"

namespace sheepfold::collie {
namespace {

std::uint64_t bytes_beneath(const VdiInfo* snapshot) {
    return snapshot == nullptr ? 0 : snapshot->used() + snapshot->shared();
}

}  // namespace

Inventory::Images Kinship::path_of(const VdiInfo& snapshot) const {
    Inventory::Images path{&snapshot};
    do {
        const VdiInfo* parent = inventory_.find(path.back()->parent());
        // The pages of a listing are not of one instant.
        path.push_back(parent != nullptr && parent->id() < path.back()->id() ? parent : nullptr);
    } while (path.back() != nullptr && !added_.contains(path.back()->id()));
    return path;
}

void Kinship::add(const VdiInfo& snapshot) {
    const Inventory::Images path = path_of(snapshot);
    added_.insert(snapshot.id());
    for (const VdiInfo* step : std::span(path).first(path.size() - 1)) {
        Branch& branch = by_fork_[step->fork()];
        if (branch.tip == nullptr || bytes_beneath(&snapshot) <= bytes_beneath(branch.tip))
            branch = {.tip = &snapshot, .start = step};
    }
}

const VdiInfo* Kinship::relative_of(const VdiInfo& snapshot) const {
    const Inventory::Images path = path_of(snapshot);
    const VdiInfo* ancestor =
        path.back() != nullptr && path.back()->size() <= snapshot.size() ? path.back() : nullptr;
    for (const VdiInfo* step : std::span(path).first(path.size() - 1)) {
        const auto found = by_fork_.find(step->fork());
        if (found == by_fork_.end() || found->second.tip->size() > snapshot.size()) continue;
        const auto& [tip, start] = found->second;
        const std::uint64_t common =
            start == step ? bytes_beneath(step) : std::min(step->shared(), start->shared());
        // What the two have in common above the ancestor, against what only the other has. No difference has
        // more data than the whole.
        if (ancestor == nullptr ? common > 0 : 2 * common > bytes_beneath(ancestor) + bytes_beneath(tip))
            return tip;
    }
    return ancestor;
}

}  // namespace sheepfold::collie
