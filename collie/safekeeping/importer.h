#pragma once

#include "safekeeping/inventory.h"
#include "transfer/transfer.h"

namespace sheepfold::collie {

/// Brings one snapshot into a cluster, where it appears whole or not at all. Now and then it has the cluster
/// keep what has come so far, for the next attempt.
class Importer {
public:
    explicit Importer(const Session& cluster);

    /// Returns the offset below which everything is there already.
    Result<std::uint64_t> begin(const admin::pb::Import& import);
    Result<> write(const Chunk& chunk) { return pipeline_.write(chunk); }
    /// All below that offset has been given, and nothing above.
    Result<> reach(std::uint64_t offset);
    Result<VdiInfo> end();

private:
    using Clock = std::chrono::steady_clock;

    Session session_;
    Pipeline pipeline_;
    Clock::time_point began_;
    Clock::time_point next_checkpoint_;
};

}  // namespace sheepfold::collie
