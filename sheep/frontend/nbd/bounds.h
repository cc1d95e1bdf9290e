#pragma once

#include <cstddef>
#include <cstdint>

#include "sheepfold/base/limits.h"
#include "sheepfold/base/time.h"

namespace sheepfold::nbd {

inline constexpr Duration kHandshakePatience = 30s;
inline constexpr std::size_t kMaxOptionBytes = 64 * kKiB;

/// For each connection. A request counts from its header until its reply is handed to the network.
inline constexpr std::uint64_t kMaxBytesInFlight = 64 * kMiB;
inline constexpr std::uint64_t kMaxRequestsInFlight = 1024;
inline constexpr std::size_t kMaxExtentsInReply = 8192;
inline constexpr std::size_t kMaxSelectedContexts = 16;

static_assert(kMaxBytesInFlight >= 2 * kMaxRequestBytes, "one request arrives while another is served");

}  // namespace sheepfold::nbd
