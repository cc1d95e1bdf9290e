#pragma once

#include <cstddef>
#include <cstdint>

#include "sheepfold/base/error.h"

namespace sheepfold::host {

/// How many connections each kind of client may have. The other descriptors are kept for the store and peers.
struct Seats {
    std::size_t nbd = 0;
    std::size_t nvme = 0;
    std::size_t collie = 0;
    std::size_t http = 0;
};

/// Raises the limit on open files as far as it goes, and yields how many more can be opened.
std::uint64_t claim_descriptors();
/// Fails if they are too few for a sheep.
Result<Seats> share_out_descriptors(std::uint64_t available, std::size_t disks, bool serves_nvme);

}  // namespace sheepfold::host
