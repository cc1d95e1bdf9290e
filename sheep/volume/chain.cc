#include "volume/chain.h"

namespace sheepfold::volume {
namespace {

/// Up to this many frozen layers, asking for all of them costs less than remembering.
constexpr std::size_t kShortChain = 3;
/// Mapping an object in every layer costs as much as many reads that walk the chain. So once the memory is
/// full, only one in this many misses makes room for its object.
constexpr unsigned kMissesPerReplacement = 32;

std::vector<std::uint16_t> depths_within(std::span<const Memory::Stretch> stretches, BlockRange range) {
    std::vector<std::uint16_t> depths;
    depths.reserve(range.count);
    auto stretch = std::ranges::upper_bound(stretches, range.first, {}, &Memory::Stretch::end);
    for (std::uint32_t block = range.first; block < range.end(); ++block) {
        if (block == stretch->end) ++stretch;
        depths.push_back(stretch->depth);
    }
    return depths;
}

}  // namespace

Chain::Chain(std::vector<catalog::Layer> layers, bool writable)
    : layers_(std::move(layers)),
      first_frozen_(writable ? 1 + std::size_t{is_sinking()} : 0),
      has_code_(std::ranges::any_of(
          layers_, [](const catalog::Layer& layer) { return static_cast<bool>(layer.scheme.code); })) {}

Task<Result<Findings>> Chain::look_up(const GatewayEpochPointer& serving, Lookup lookup) {
    if (layers_.size() - first_frozen_ <= kShortChain) return volume::look_up(serving, layers_, lookup);
    Memory& memory = serving->memory;
    if (number_ == 0) number_ = ++memory.users;
    if (memory.depths.is_nearly_full() && memory.depths.find(key_of(lookup.index)) == nullptr &&
        ++misses_ % kMissesPerReplacement != 0)
        return volume::look_up(serving, layers_, lookup);
    return look_up_by_depth(serving, lookup);
}

Task<Result<Chain::Depths>> Chain::depths_of(const GatewayEpochPointer& serving, Lookup lookup) {
    if (const auto* known = serving->memory.depths.find(key_of(lookup.index)))
        co_return depths_within(*known, lookup.range);
    const Lookup whole{.index = lookup.index, .range = kWholeObject, .with_data = false};
    const auto map = co_await volume::look_up(serving, std::span(layers_).subspan(first_frozen_), whole);
    if (!map) co_return pass_on(map);

    // A depth cannot say that a block is lost on the way down to it.
    if (map->has_loss()) co_return Depths();
    std::map<LayerId, std::uint16_t> positions;
    for (std::size_t i = 0; i < layers_.size(); ++i) positions[layers_[i].id] = static_cast<std::uint16_t>(i);
    std::vector<Memory::Stretch> stretches;
    for (std::uint16_t end = 1; const Finding& block : map->blocks) {
        const auto position = positions.find(block.layer);
        const std::uint16_t depth = position == positions.end() ? UINT16_MAX : position->second;
        if (stretches.empty() || stretches.back().depth != depth) stretches.push_back({.depth = depth});
        stretches.back().end = end++;
    }
    Depths depths = depths_within(stretches, lookup.range);
    stretches.shrink_to_fit();
    const std::size_t bytes = stretches.size() * sizeof(Memory::Stretch);
    serving->memory.depths.put(key_of(lookup.index), std::move(stretches), bytes);
    co_return depths;
}

Task<Result<Findings>> Chain::look_up_by_depth(GatewayEpochPointer serving, Lookup lookup) {
    const auto known = co_await depths_of(serving, lookup);
    if (!known) co_return pass_on(known);
    if (known->empty()) co_return co_await volume::look_up(serving, layers_, lookup);
    const Depths& depths = *known;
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
    serving->memory.depths.erase(key_of(lookup.index));
    co_return co_await volume::look_up(serving, layers_, lookup);
}

}  // namespace sheepfold::volume
