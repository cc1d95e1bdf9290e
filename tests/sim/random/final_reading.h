#pragma once

#include <map>
#include <set>

#include "sim/random/images.h"

namespace sheepfold::sim {

/// What the operator does last, in a calm cluster: reads every image, compares what gives EIO with what the
/// cluster says is lost, and overwrites that.
class FinalReading {
public:
    FinalReading(Cluster& cluster, Ledger& ledger, const Images& images)
        : cluster_(cluster), ledger_(ledger), images_(images) {}

    Result<> run();

private:
    enum class Aim : std::uint8_t { find_losses, end_losses };

    Result<> visit_all(Aim aim);
    Task<Result<>> visit(Machine& machine, const Image& image, Aim aim);
    Task<Result<>> visit(volume::Volume& volume, const Image& image, Aim aim);
    Task<Result<>> read(volume::Volume& volume, const Image& image);
    Task<Result<>> overwrite(volume::Volume& volume, const Image& vdi);
    Call& begin(const Image& image, std::uint64_t first_piece, std::uint64_t pieces, bool write);

    Cluster& cluster_;
    Ledger& ledger_;
    const Images& images_;
    /// The blocks that give EIO, of each image that exists.
    std::map<std::string, std::set<std::uint64_t>> unreadable_;
};

/// `cluster check`, to its end.
Result<> check_all_copies(Cluster& cluster);

/// Within the windows of the given images, the cluster names exactly these blocks as lost.
Result<> check_losses_named(Cluster& cluster,
                            const std::map<std::string, std::set<std::uint64_t>>& unreadable);

}  // namespace sheepfold::sim
