#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "control/group/group.h"
#include "sheepfold/io/key.h"

namespace sheepfold::group {

inline constexpr std::uint16_t kAnnouncementVersion = 1;
/// No more than this is read of what claims to be an announcement.
inline constexpr std::size_t kMaxAnnouncementBytes = 256;

/// Names a process in a way that tells others whether its pid means the same to them.
struct ProcessName {
    /// A hash of the kernel's boot id and the pid namespace; zero if unknown.
    std::uint64_t pid_space = 0;
    std::uint32_t pid = 0;

    bool operator==(const ProcessName&) const = default;
};

/// What a driver writes to a file or sends to the group.
struct Greeting {
    Announcement announcement;
    ProcessName process;

    bool operator==(const Greeting&) const = default;
};

std::string encode(const Greeting& greeting, const std::optional<Key>& key = {});
/// Fails with `invalid` for a sheep that this one cannot work with, and with `corrupt` for bytes that no
/// sheep wrote. With a key, that is all that it did not sign: a stranger must not keep a sheep from joining.
Result<Greeting> decode_greeting(std::string_view bytes, const std::optional<Key>& key = {},
                                 const std::optional<Key>& other_key = {});

}  // namespace sheepfold::group
