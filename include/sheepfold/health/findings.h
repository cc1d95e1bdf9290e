#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "admin.pb.h"
#include "sheepfold/health/fullness.h"

/// What can be the matter with a cluster; see docs/monitoring.md. Both programs make findings, since collie
/// must do so for a sheep of level 1.
namespace sheepfold::health {

using admin::pb::Finding;
using admin::pb::Health;

/// A kind of finding. Scripts and alerts rely on its code.
struct Kind {
    std::string_view code;
    Finding::Severity severity;
    std::string_view remedy;

    [[nodiscard]] bool is(const Finding& finding) const { return finding.code() == code; }
};

inline constexpr Kind kUnformatted{"unformatted", Finding::ERROR,
                                   "Start all nodes, then run 'collie cluster format'."};
inline constexpr Kind kNoQuorum{"no-quorum", Finding::ERROR,
                                "Start those nodes, or mend the network. If they are gone for good, run "
                                "'collie cluster recover --force'."};
inline constexpr Kind kWaiting{"waiting", Finding::ERROR,
                               "Start those nodes. If one is gone for good, give it up with 'collie cluster "
                               "recover' after a crash, and with 'collie node lost' otherwise. For a disk, "
                               "that is 'collie node md lost'."};
inline constexpr Kind kNotServing{"not-serving", Finding::ERROR,
                                  "Ask again in a moment, or ask another node."};
inline constexpr Kind kReadOnly{"read-only", Finding::ERROR,
                                "Start the absent nodes, or add nodes in other zones."};
inline constexpr Kind kLostData{"lost-data", Finding::ERROR,
                                "Restore those ranges from a backup, or overwrite or trim them. 'collie vdi "
                                "read --salvage' saves the rest."};
inline constexpr Kind kFull{"full", Finding::ERROR,
                            "Delete or trim VDIs, add a node, or make room on the file system."};
inline constexpr Kind kNearlyFull{"nearly-full", Finding::WARNING, kFull.remedy};
inline constexpr Kind kRecoveryFull{"recovery-full", Finding::WARNING, kFull.remedy};
inline constexpr Kind kDegraded{"degraded", Finding::WARNING,
                                "Start the absent nodes, or add nodes in other zones. 'collie node recovery' "
                                "shows what is left to copy."};
inline constexpr Kind kSlow{"slow", Finding::WARNING,
                            "Look at that host's disk, its load, and the MTU and errors of its switch port. "
                            "A node that is set aside returns by itself once it is mended."};
inline constexpr Kind kDiskAbsent{"disk-absent", Finding::WARNING,
                                  "See 'collie node md info' on that node. Mend or mount the disk and plug "
                                  "it in again, or give it up with 'collie node md lost'."};
inline constexpr Kind kHeldOut{"held-out", Finding::WARNING,
                               "Its log says why. It returns by itself, and at once if it is needed."};
inline constexpr Kind kNoAnswer{"no-answer", Finding::WARNING,
                                "Ask again. If it lasts, look at the logs of those nodes."};
inline constexpr Kind kStuck{"stuck", Finding::WARNING,
                             "Mend the cause, or end a flatten or alter-copy with 'collie vdi cancel'."};
inline constexpr Kind kRecoveryOff{"recovery-off", Finding::WARNING, "Run 'collie cluster recover enable'."};
inline constexpr Kind kScrubLate{
    "scrub-late", Finding::WARNING,
    "It catches up as far as the guests allow. If it never does, lengthen the setting scrub-period."};
inline constexpr Kind kSnapshotMissed{"snapshot-missed", Finding::WARNING,
                                      "It ends with the next snapshot that is on time. If none comes, the "
                                      "log of the VDI's owner or of the master says why."};
inline constexpr Kind kCrowdedHost{"crowded-host", Finding::WARNING,
                                   "Add a vote on another host with 'sheep --gateway'."};
inline constexpr Kind kMixedVersions{"mixed-versions", Finding::WARNING,
                                     "Restart the older sheep with the new version, one by one."};
inline constexpr Kind kUpgradeDue{"upgrade-due", Finding::INFO,
                                  "Run 'collie cluster upgrade', after which no older sheep can join."};
inline constexpr Kind kRebalancing{"rebalancing", Finding::INFO,
                                   "None is needed. 'collie cluster wait' returns when it is done."};

inline constexpr Kind kMaintenance{
    "maintenance", Finding::INFO,
    "Its copies are not made anew meanwhile. 'collie node maintenance ID --end' ends that sooner."};

inline constexpr std::array kKinds{kUnformatted, kNoQuorum,      kWaiting,       kNotServing,   kReadOnly,
                                   kLostData,    kFull,          kNearlyFull,    kRecoveryFull, kDegraded,
                                   kSlow,        kHeldOut,       kNoAnswer,      kStuck,        kRecoveryOff,
                                   kCrowdedHost, kMixedVersions, kUpgradeDue,    kRebalancing,  kDiskAbsent,
                                   kScrubLate,   kMaintenance,   kSnapshotMissed};

/// Keeps the findings in order of severity, and otherwise of arrival. `nodes` are addresses.
Finding& add(Health& health, const Kind& kind, std::string message,
             const std::vector<std::string>& nodes = {});
/// Adds nothing for a store that is roomy.
void add_fullness(Health& health, const std::string& address, Fullness fullness);
/// All that the members' own figures say of their space, and who gave none.
void add_usage(Health& health, const admin::pb::Usage& usage);

/// "ok", "slow", "failed", "missing" or "draining".
std::string_view word_for(admin::pb::Disk::State state);
inline constexpr std::array<std::string_view, 5> kDiskStates{"ok", "slow", "failed", "missing", "draining"};

/// Null if there is none.
const Finding* find(const Health& health, const Kind& kind);
Finding::Severity worst_of(const Health& health);
/// "info", "warning" or "error".
std::string_view word_for(Finding::Severity severity);
inline constexpr std::array<std::string_view, 3> kVerdicts{"ok", "warning", "error"};
/// One of kVerdicts.
std::string_view verdict_of(const Health& health);

/// A sheep of level 1 knows only its size, and so is taken to have all of it.
Space space_of(const admin::pb::NodeUsage& node);
/// One full disk is enough to stop writes.
Fullness fullest_of(const admin::pb::NodeUsage& node);

}  // namespace sheepfold::health
