#pragma once

#include <cstddef>

#include "sheepfold/base/error.h"
#include "sim/world/world.h"

namespace sheepfold::sim {

struct Tally {
    Duration time{};
    std::size_t epochs = 0;
    std::size_t calls = 0;
    /// Calls that were rightly given EIO.
    std::size_t unreadable = 0;
};

enum class Theme : std::uint8_t {
    /// Everything, up to the loss of stores.
    data,
    /// Nothing is destroyed, and a Tenant uses locks, the trash and snapshots of several VDIs too.
    controls,
    /// Like `data`, with codes in every run and not only in one of four.
    codes,
};

/// One run: the seed picks a cluster, a workload and faults. Fails with the first promise that was broken.
Result<Tally> run_trial(Seed seed, World::Tracer tracer, Theme theme = Theme::data);

}  // namespace sheepfold::sim
