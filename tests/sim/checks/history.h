#pragma once

#include <map>

#include "sim/world/disk.h"

namespace sheepfold::sim {

/// No two nodes ever log different records under one epoch number.
class HistoryCheck {
public:
    /// A log only grows, so it is enough to look at each disk before it is wiped and at the end.
    Result<> look_at(const Disk& disk);
    /// A forced recovery may give new records to the numbers after `epoch`.
    void fork_after(Epoch epoch) { hashes_.erase(hashes_.upper_bound(epoch), hashes_.end()); }
    [[nodiscard]] std::size_t epochs() const { return hashes_.size(); }

private:
    std::map<Epoch, std::uint64_t> hashes_;
};

}  // namespace sheepfold::sim
