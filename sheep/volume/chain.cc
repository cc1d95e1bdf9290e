#include "volume/chain.h"

namespace sheepfold::volume {
namespace {

/// Up to this many frozen layers, asking for all of them costs less than remembering.
constexpr std::size_t kShortChain = 3;
/// 8 MiB, which covers 16 GiB.
constexpr std::size_t kMaxRememberedObjects = 4096;
/// Mapping an object in every layer costs as much as many reads that walk the chain. So once the memory is
/// full, only one in this many misses makes room for its object.
constexpr unsigned kMissesPerReplacement = 64;

}  // namespace

Chain::Chain(std::vector<catalog::Layer> layers, bool writable)
    : layers_(std::move(layers)), first_frozen_(writable ? 1 + std::size_t{is_sinking()} : 0) {}

Task<Result<Findings>> Chain::look_up(const GatewayEpochPointer& serving, Lookup lookup) {
    if (layers_.size() - first_frozen_ <= kShortChain) return volume::look_up(serving, layers_, lookup);
    if (depths_.size() >= kMaxRememberedObjects && !depths_.contains(lookup.index) &&
        ++misses_ % kMissesPerReplacement != 0)
        return volume::look_up(serving, layers_, lookup);
    return look_up_by_depth(serving, lookup);
}

Task<Result<Chain::Depths>> Chain::depths_of(const GatewayEpochPointer& serving, std::uint32_t index) {
    if (const auto known = depths_.find(index); known != depths_.end()) co_return known->second;
    const Lookup whole{.index = index, .range = kWholeObject, .with_data = false};
    const auto map = co_await volume::look_up(serving, std::span(layers_).subspan(first_frozen_), whole);
    if (!map) co_return pass_on(map);

    // A depth cannot say that a block is lost on the way down to it.
    if (map->has_loss()) co_return Depths();
    std::map<LayerId, std::uint16_t> positions;
    for (std::size_t i = 0; i < layers_.size(); ++i) positions[layers_[i].id] = static_cast<std::uint16_t>(i);
    auto depths = std::make_shared<std::vector<std::uint16_t>>();
    depths->reserve(kBlocksPerObject);
    for (const Finding& block : map->blocks) {
        const auto position = positions.find(block.layer);
        depths->push_back(position == positions.end() ? UINT16_MAX : position->second);
    }
    if (depths_.size() >= kMaxRememberedObjects) {
        const auto neighbour = depths_.upper_bound(index);
        depths_.erase(neighbour == depths_.end() ? depths_.begin() : neighbour);
    }
    co_return depths_[index] = std::move(depths);
}

Task<Result<Findings>> Chain::look_up_by_depth(GatewayEpochPointer serving, Lookup lookup) {
    const auto known = co_await depths_of(serving, lookup.index);
    if (!known) co_return pass_on(known);
    if (!*known) co_return co_await volume::look_up(serving, layers_, lookup);
    const auto depths = std::span(**known).subspan(lookup.range.first, lookup.range.count);
    std::vector<std::uint16_t> needed(depths.begin(), depths.end());
    std::ranges::sort(needed);
    std::vector<catalog::Layer> layers(layers_.begin(), layers_.begin() + first_frozen_);
    for (const std::uint16_t depth :
         std::ranges::subrange(needed.begin(), std::ranges::unique(needed).begin())) {
        if (depth < layers_.size()) layers.push_back(layers_[depth]);
    }

    auto findings = co_await volume::look_up(serving, layers, lookup);
    bool as_expected = findings && !findings->has_loss();
    for (std::size_t i = 0; as_expected && i < depths.size(); ++i) {
        const LayerId found = findings->blocks[i].layer;
        const auto writable = std::span(layers_).first(first_frozen_);
        as_expected = found == (depths[i] < layers_.size() ? layers_[depths[i]].id : LayerId()) ||
                      std::ranges::find(writable, found, &catalog::Layer::id) != writable.end();
    }
    if (as_expected || (!findings && findings.error().code != Code::corrupt)) co_return findings;
    // A block has sunk into a lower layer since.
    depths_.erase(lookup.index);
    co_return co_await volume::look_up(serving, layers_, lookup);
}

}  // namespace sheepfold::volume
