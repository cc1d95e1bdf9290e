#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "sheepfold/base/error.h"

namespace sheepfold::group {

struct CpgMember {
    std::uint32_t host = 0;  ///< Corosync's nodeid.
    std::uint32_t pid = 0;

    auto operator<=>(const CpgMember&) const = default;
};

/// How things stand. Each view replaces the last, so nothing piles up behind a busy event loop.
struct CpgView {
    /// Differs for each connection to Corosync.
    std::uint64_t connection = 0;
    std::uint32_t own_host = 0;
    /// With each one's announcement, once it has arrived. Empty while this process is not in the group.
    std::map<CpgMember, std::optional<std::string>> members;
    /// Why it is not. Unless the code is `unavailable`, waiting is unlikely to help.
    std::optional<Error> trouble;
};

/// Keeps this process in a closed process group, through restarts of Corosync, and announces it to whoever
/// arrives. Any call into libcpg can hang while Corosync is stopped, so they all run on a thread that nobody
/// ever waits for.
class CpgLink {
public:
    /// `changed` runs on the link's thread, perhaps after the link is gone.
    static Result<std::unique_ptr<CpgLink>> start(std::string group, std::string announcement,
                                                  std::function<void()> changed);
    CpgLink(const CpgLink&) = delete;
    CpgLink& operator=(const CpgLink&) = delete;
    /// Tells the thread to leave the group, and returns at once.
    ~CpgLink();

    [[nodiscard]] CpgView view() const;
    /// Replaces the announcement.
    void announce(std::string announcement);

private:
    struct Shared;
    class Connection;

    explicit CpgLink(std::shared_ptr<Shared> shared);

    static void keep_connected(const std::shared_ptr<Shared>& shared);

    std::shared_ptr<Shared> shared_;
};

}  // namespace sheepfold::group
