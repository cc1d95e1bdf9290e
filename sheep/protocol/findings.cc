#include "protocol/findings.h"

#include <algorithm>

namespace sheepfold {

BlockRange Findings::gap() const {
    std::uint32_t first = 0;
    auto end = static_cast<std::uint32_t>(blocks.size());
    while (first < end && blocks[first].layer) ++first;
    while (first < end && blocks[end - 1].layer) --end;
    return {.first = first, .count = end - first};
}

void Findings::lay_under(std::uint32_t offset, Findings lower) {
    const auto is_found = [](const Finding& block) { return block.layer || block.lost; };
    if (lower.blocks.size() == blocks.size() && std::ranges::none_of(blocks, is_found)) {
        *this = std::move(lower);
        return;
    }
    for (std::size_t i = 0; i < lower.blocks.size(); ++i) {
        Finding& block = blocks[offset + i];
        if (block.layer) continue;
        const bool lost_above = block.lost;
        block = lower.blocks[i];
        block.lost |= lost_above;
        if (block.info.state != BlockState::data || lower.data.empty()) continue;
        if (data.empty()) data = Buffer::zeroed(blocks.size() * kBlockBytes);
        copy_bytes(block_at(lower.data, i), block_at(data, offset + i));
    }
}

bool Findings::has_loss() const {
    return std::ranges::any_of(blocks, &Finding::lost);
}

bool Findings::has_data() const {
    return std::ranges::any_of(blocks,
                               [](const Finding& block) { return block.info.state == BlockState::data; });
}

}  // namespace sheepfold
