#include "sim/random/rot.h"

#include <ranges>

#include "sim/checks/inventory.h"

namespace sheepfold::sim {

Buffer Rot::contents_of(std::uint64_t block) {
    Buffer contents(kBlockBytes);
    data().peek(block, contents.bytes());
    return contents;
}

void Rot::spread() {
    Dice& dice = cluster_.world.dice();
    for (int turn = 0; turn < 8 && data().written_blocks() > 0; ++turn, ++count_) {
        const std::uint64_t block = dice.below(data().written_blocks());
        const std::size_t bit = dice.below(kBlockBytes * 8);
        cluster_.world.trace("block {} of the data file of n0 rots", block);
        data().flip_bit(block, bit);
        flips_.push_back({.block = block, .bit = bit, .result = contents_of(block)});
    }
}

/// Whether a damaged object has a higher version on a node that peering would not prefer for its activation.
bool Rot::is_overtaken_elsewhere() {
    const auto inventory_of = [](Machine& machine) {
        return take_inventory(machine.disk(), machine.config.capacity).value_or(Inventory()).copies;
    };
    auto damaged = inventory_of(cluster_.machines.front());
    std::erase_if(damaged, [](const auto& entry) { return entry.second.damaged == 0; });
    for (std::size_t number = 1; number < cluster_.machines.size() && !damaged.empty(); ++number) {
        for (const auto& [object, copy] : inventory_of(cluster_.machines[number])) {
            const auto own = damaged.find(object);
            if (own != damaged.end() && copy.state.version > own->second.state.version &&
                copy.activated <= own->second.activated) {
                return true;
            }
        }
    }
    return false;
}

void Rot::spare_last_copies() {
    if (flips_.empty() || !is_overtaken_elsewhere()) return;
    cluster_.world.trace("the bits of n0 flip back");
    for (const Flip& flip : std::views::reverse(flips_)) {
        if (std::ranges::equal(contents_of(flip.block).bytes(), flip.result.bytes()))
            data().flip_bit(flip.block, flip.bit);
    }
    flips_.clear();
}

}  // namespace sheepfold::sim
