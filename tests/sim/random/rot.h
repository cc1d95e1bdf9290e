#pragma once

#include <vector>

#include "sim/cluster/cluster.h"

namespace sheepfold::sim {

/// Flips bits in the data file of the first machine.
class Rot {
public:
    explicit Rot(Cluster& cluster) : cluster_(cluster) {}

    void spread();
    /// A write that reaches only the other holders replaces their copies of a block. If it is then rolled
    /// back, the rotted copy is the last, which no storage can bear. So this flips the bits back before that.
    void spare_last_copies();
    [[nodiscard]] std::size_t count() const { return count_; }

private:
    struct Flip {
        std::uint64_t block;
        std::size_t bit;
        Buffer result;
    };

    SimFile& data() { return cluster_.machines.front().disk().data; }
    Buffer contents_of(std::uint64_t block);
    bool is_overtaken_elsewhere();

    Cluster& cluster_;
    std::vector<Flip> flips_;
    std::size_t count_ = 0;
};

}  // namespace sheepfold::sim
