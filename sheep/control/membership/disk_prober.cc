#include "control/membership/disk_prober.h"

namespace sheepfold::membership {

Task<> DiskProber::probe() {
    const Instant began = now();
    next_probe_ = Instant::max();
    co_await disk_.probe();
    next_probe_ = now() - began > kTick ? now() : now() + kProbeInterval;
}

void DiskProber::tick(Duration step, Observations& seen) {
    if (disk_.has_stood_still()) meter_.add(now(), step);
    seen.stalls.disk = meter_.read(now());
    if (now() < next_probe_ || !state_.detector.has_heard_of_stalls()) return;
    const auto is_in_doubt = [](const Report* report) {
        return report->stalls.disk > 0s || report->slowness == Slowness::disk;
    };
    if (std::ranges::any_of(state_.detector.all_trusted(), is_in_doubt)) spawn(probe());
}

}  // namespace sheepfold::membership
