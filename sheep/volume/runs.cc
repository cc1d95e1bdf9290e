#include "volume/runs.h"

namespace sheepfold::volume {

std::vector<Run> runs_of(const Findings& findings, std::uint32_t longest) {
    const auto kind_at = [&findings](std::uint32_t i) {
        return std::pair(findings.blocks[i].info.state, findings.blocks[i].lost);
    };
    std::vector<Run> runs;
    for (std::uint32_t first = 0, end = 0; first < findings.blocks.size(); first = end) {
        while (end < findings.blocks.size() && end - first < longest && kind_at(end) == kind_at(first)) ++end;
        const auto [state, lost] = kind_at(first);
        if (state == BlockState::absent && !lost) continue;
        Run& run = runs.emplace_back(BlockRange{.first = first, .count = end - first});
        if (state == BlockState::data)
            run.data = findings.data.slice(first * kBlockBytes, run.range.count * kBlockBytes);
        if (state == BlockState::absent) run.filler = Write::Filler::unchanged;
        if (lost) run.mark = Write::Mark::lost;
    }
    return runs;
}

}  // namespace sheepfold::volume
