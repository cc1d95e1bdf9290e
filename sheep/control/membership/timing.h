#pragma once

#include "sheepfold/base/time.h"

namespace sheepfold::membership {

inline constexpr Duration kTick = 50ms;
inline constexpr Duration kBeatInterval = 200ms;
/// Lost control messages are sent again this often.
inline constexpr Duration kResendInterval = 300ms;
/// A peer that has echoed no beat for this long is suspected.
inline constexpr Duration kSuspectAfter = 1500ms;
/// Later than suspicion, so that the master has dropped a silent node before a healthy one is blamed for it.
inline constexpr Duration kUnreachableAfter = kSuspectAfter + 4 * kBeatInterval;
/// By then, the nodes that were lost with a quorum count as unreachable, and a starting one has been met.
inline constexpr Duration kQuorumSettles = kUnreachableAfter - kSuspectAfter + kBeatInterval;
/// Links that have been reported broken for this long are not just healing one after the other.
inline constexpr Duration kCutsSettle = 3s;
inline constexpr Duration kLease = 1s;
/// A lease is over by then on any clock that runs within 10% of ours.
inline constexpr Duration kLeaseWait = kLease * 11 / 10;
/// How long a sheep that the group reports has to answer, before others go on without it.
inline constexpr Duration kIntroductionTime = 1s;
/// Bounds a clean leave and a shutdown.
inline constexpr Duration kFarewellTime = 3s;
/// A sheep whose disk has not finished a write for this long stops beating.
inline constexpr Duration kDiskHungAfter = 10s;
/// Stalls of a disk or a link are added up over this long. kSlow of them make it slow, which is a little less
/// than what halves a guest's speed, and it stays so until they are below kStillSlow.
inline constexpr std::chrono::seconds kStallWindow = 14s;
inline constexpr std::chrono::seconds kSlow = 6s;
inline constexpr std::chrono::seconds kStillSlow = 2s;
/// Between the probes of a disk or a link that is in doubt and answers promptly.
inline constexpr Duration kProbeInterval = 250ms;

/// An answer that has not come by then is late. It is far more than a working network takes, however busy.
inline constexpr Duration kLateAfter = 100ms;

static_assert(kLease >= 4 * kBeatInterval, "a late beat must not end the lease");

}  // namespace sheepfold::membership
