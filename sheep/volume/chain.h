#pragma once

#include <vector>

#include "volume/reader.h"

namespace sheepfold::volume {

/// The layers of one VDI. It remembers which frozen layer has each block, so that the cost of a read does not
/// grow with the number of snapshots.
class Chain {
public:
    Chain(std::vector<catalog::Layer> layers, bool writable);

    [[nodiscard]] const std::vector<catalog::Layer>& layers() const { return layers_; }
    [[nodiscard]] bool has_code() const { return has_code_; }
    /// While the newest layer sinks, writes already go to the one that will take its place.
    [[nodiscard]] bool is_sinking() const { return layers_.front().work == catalog::Layer::Work::sinking; }
    [[nodiscard]] const catalog::Layer& write_target() const { return layers_[is_sinking() ? 1 : 0]; }

    Task<Result<Findings>> look_up(const GatewayEpochPointer& serving, Lookup lookup);

private:
    /// For each block of a range, its position in `layers_`; past the end if no layer has it. Empty for an
    /// object with lost blocks.
    using Depths = std::vector<std::uint16_t>;

    Task<Result<Findings>> look_up_by_depth(GatewayEpochPointer serving, Lookup lookup);
    Task<Result<Depths>> depths_of(const GatewayEpochPointer& serving, Lookup lookup);
    [[nodiscard]] Memory::Key key_of(std::uint32_t index) const { return {.user = number_, .index = index}; }

    std::vector<catalog::Layer> layers_;
    std::size_t first_frozen_;
    bool has_code_;
    /// In the gateway's Memory.
    std::uint64_t number_ = 0;
    unsigned misses_ = 0;
};

}  // namespace sheepfold::volume
