#include "host/descriptors.h"

#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "net/accept_policy.h"

namespace sheepfold::host {
namespace {

constexpr std::uint64_t kLeastDescriptors = 200;
/// For two tables of 256 files, 127 peers with ten connections and a pidfd each, and unfinished handshakes.
constexpr std::uint64_t kFullReserve = 2304;
/// For another table, and four connections of another thread with each peer.
constexpr std::uint64_t kReservePerDisk = 768;
constexpr std::uint64_t kMaxHttpSeats = 256;

}  // namespace

std::uint64_t claim_descriptors() {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    const rlimit raised{.rlim_cur = files.rlim_max, .rlim_max = files.rlim_max};
    std::uint64_t available = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? files.rlim_max : files.rlim_cur;
    std::error_code error;
    for (std::filesystem::directory_iterator open("/proc/self/fd", error); open != end(open);
         open.increment(error)) {
        if (available > 0) --available;
    }
    return error.value() == EMFILE ? 0 : available;
}

Result<Seats> share_out_descriptors(std::uint64_t available, std::size_t disks, bool serves_nvme) {
    if (available < kLeastDescriptors) {
        return fail(
            Code::failed,
            "the limit on open files leaves {}, and a sheep needs {}; raise it to 8192, with 'ulimit -n' "
            "or systemd's LimitNOFILE",
            available, kLeastDescriptors);
    }
    const std::uint64_t for_clients =
        available - std::min(kFullReserve + disks * kReservePerDisk, available / 2);
    Seats seats{.nbd = std::min<std::uint64_t>(net::kMaxSeats, for_clients * 3 / (serves_nvme ? 8 : 4))};
    seats.nvme = serves_nvme ? seats.nbd : 0;
    const std::uint64_t rest = for_clients - seats.nbd - seats.nvme;
    seats.http = std::min(kMaxHttpSeats, rest / 4);
    seats.collie = std::min<std::uint64_t>(net::kMaxSeats, rest - seats.http);
    return seats;
}

}  // namespace sheepfold::host
