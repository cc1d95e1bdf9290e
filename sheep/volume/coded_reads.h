#pragma once

#include "volume/reader.h"

namespace sheepfold::volume {

enum class Search : std::uint8_t {
    /// Code::retry for whatever they cannot give, so the references may be out of date.
    among_holders,
    everywhere,
};

/// Turns the coded blocks of `findings`, which are those of the lookup, into data. With too few fragments, it
/// fails as `look_up` does for a block without a good copy.
Task<Result<>> read_coded(GatewayEpochPointer serving, std::span<const catalog::Layer> layers, Lookup lookup,
                          Findings& findings, Search search);

}  // namespace sheepfold::volume
