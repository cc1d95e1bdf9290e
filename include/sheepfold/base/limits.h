#pragma once

#include <cstddef>
#include <cstdint>

namespace sheepfold {

inline constexpr std::uint64_t kKiB = 1024;
inline constexpr std::uint64_t kMiB = 1024 * kKiB;
inline constexpr std::uint64_t kGiB = 1024 * kMiB;
inline constexpr std::uint64_t kTiB = 1024 * kGiB;
inline constexpr std::uint64_t kPiB = 1024 * kTiB;

inline constexpr std::size_t kBlockBytes = 4 * kKiB;
inline constexpr std::uint32_t kBlocksPerObject = 1024;
inline constexpr std::uint64_t kObjectBytes = kBlockBytes * kBlocksPerObject;

inline constexpr std::uint64_t kMinStoreBytes = 64 * kMiB;
inline constexpr std::uint64_t kMaxStoreBytes = kPiB;

inline constexpr std::uint64_t kMaxVdiBytes = 4 * kPiB;
/// Snapshots count too.
inline constexpr std::size_t kMaxVdis = 1'000'000;
inline constexpr std::size_t kMaxVdisAtLevel1 = 100'000;
/// Beneath one VDI.
inline constexpr std::size_t kMaxSnapshots = 4096;
inline constexpr std::uint64_t kMaxAttributeBytes = 64 * kKiB;
inline constexpr std::uint64_t kMaxAllAttributesBytes = 16 * kMiB;
inline constexpr std::size_t kMaxNameBytes = 255;
inline constexpr std::size_t kMaxSnapshotsAtOnce = 64;
inline constexpr std::size_t kMaxLockHolders = 16;
/// Of one VDI, and what they keep together.
inline constexpr std::size_t kMaxSchedules = 8;
inline constexpr std::size_t kMaxScheduledSnapshots = 4000;
/// The repositories and mirrors that need one snapshot.
inline constexpr std::size_t kMaxHolds = 16;
inline constexpr std::size_t kMaxClients = 4096;
/// Of one client.
inline constexpr std::size_t kMaxPatterns = 64;
inline constexpr std::size_t kMaxLogEntries = 10'000;
inline constexpr std::uint64_t kMaxIopsLimit = 100'000'000;
/// In bytes a second. A lower one is most likely a number that lacks its unit.
inline constexpr std::uint64_t kMinBandwidthLimit = 64 * kKiB;
inline constexpr std::uint64_t kMaxBandwidthLimit = kTiB;
inline constexpr std::size_t kMaxPathBytes = 4000;
inline constexpr unsigned kMaxCopies = 31;
inline constexpr unsigned kMaxDataFragments = 16;
inline constexpr unsigned kMaxParityFragments = 4;
/// With a code or a class of disk. Each is peered in every epoch, which lengthens its pause.
inline constexpr unsigned kMaxOtherPools = 32;
inline constexpr std::size_t kMaxClassBytes = 32;
/// Of a new cluster. With fewer, chance would give some of 20 hosts over 10% more than their share.
inline constexpr std::uint16_t kBuckets = 16384;
inline constexpr std::uint16_t kBucketsAtLevel1 = 4096;
inline constexpr unsigned kMaxNodes = 128;
/// Of one node.
inline constexpr unsigned kMaxDisks = 32;
inline constexpr unsigned kMaxThreads = 64;
/// The most that one read or write of a client may carry.
inline constexpr std::uint64_t kMaxRequestBytes = 32 * kMiB;

inline constexpr std::uint16_t kDefaultPort = 7000;

static_assert(kMaxVdiBytes / kObjectBytes <= UINT32_MAX, "an object's index has 32 bits");

constexpr std::uint64_t divide_up(std::uint64_t amount, std::uint64_t unit) {
    return (amount + unit - 1) / unit;
}

}  // namespace sheepfold
