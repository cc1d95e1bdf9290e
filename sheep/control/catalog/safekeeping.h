#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sheepfold/base/ids.h"
#include "sheepfold/base/time.h"

/// What schedules, backups and mirrors note on VDIs and snapshots, from level 2 on. The numbers of the enums
/// are stored, and are those of admin.proto.
namespace sheepfold::catalog {

/// Why a snapshot was taken. The cluster never deletes one of the user's by itself.
enum class Purpose : std::uint8_t { user = 0, schedule = 1, backup = 2, mirror = 3 };

/// A repository, or the cluster at the other end of a mirror.
struct Keeper {
    Purpose purpose = Purpose::user;
    /// Its UUID.
    std::string peer;

    explicit operator bool() const { return purpose != Purpose::user; }
    bool operator==(const Keeper&) const = default;
};

/// Says that a keeper needs a snapshot.
struct Hold {
    enum class State : std::uint8_t {
        /// It is to be sent.
        pending = 0,
        /// The keeper has it, so later ones are sent as their difference from it.
        sent = 1,
        /// It has come from the keeper, and the VDI has yet to move on to it.
        arriving = 2,
        received = 3,
    };

    Keeper keeper;
    State state = State::pending;

    bool operator==(const Hold&) const = default;
};

struct Schedule {
    std::chrono::seconds every{};
    std::uint32_t keep = 0;
    /// Changes with each snapshot, so that no turn is taken twice.
    std::uint64_t turn = 0;
    /// When the last turn was taken and the next is due. Both are by one clock, so their difference is right
    /// even if that clock was not.
    WallTime taken;
    WallTime due;
    /// The turns that were left out before the last.
    std::uint64_t missed = 0;

    bool operator==(const Schedule&) const = default;
};

/// How far an import had come.
struct Partial {
    /// The snapshot that it rests on, if any.
    VdiId base;
    /// Everything below this is there.
    std::uint64_t offset = 0;

    bool operator==(const Partial&) const = default;
};

struct Safekeeping {
    // Of a VDI.
    std::vector<Schedule> schedules;
    /// Only a mirror changes it.
    bool is_copy = false;
    /// The operator has given up its contents, so the mirror may replace them whatever they are.
    bool expendable = false;
    /// The snapshot that a copy has last moved on to. None since a demotion.
    VdiId point;
    /// Counts promotions and demotions.
    std::uint64_t term = 0;

    // Of a snapshot.
    Purpose purpose = Purpose::user;
    /// The period of the schedule that took it.
    std::chrono::seconds every{};
    std::vector<Hold> holds;
    /// Set on a checkpoint, which lies in the trash.
    std::optional<Partial> partial;

    /// It exists only for the sake of its holds.
    [[nodiscard]] bool is_auxiliary() const {
        return purpose == Purpose::backup || purpose == Purpose::mirror;
    }
    [[nodiscard]] bool is_mirrored() const {
        return is_copy || std::ranges::any_of(
                              holds, [](const Hold& hold) { return hold.keeper.purpose == Purpose::mirror; });
    }
    bool operator==(const Safekeeping&) const = default;
};

}  // namespace sheepfold::catalog
