#pragma once

#include "storage/replica/replica_epoch.h"

namespace sheepfold::replica {

/// How fast a scrub must go to end its round in time. Does no I/O.
struct ScrubPace {
    /// The settings.
    std::uint64_t least_rate = 0;
    Duration period{};
    /// Of this round.
    Duration elapsed{};
    std::uint64_t bytes_left = 0;

    /// How long after beginning a step of so many bytes, which `took` so long, the next begins.
    [[nodiscard]] Duration interval(std::uint64_t bytes, Duration took, bool has_clients) const;
};

/// Goes round all objects of a disk, has their bad blocks mended, and puts scattered ones together. It
/// outlives the epochs, and its place outlasts a restart.
class Scrubber {
public:
    /// For as long as the epoch lasts.
    Task<> run(ReplicaEpochPointer serving);

private:
    /// False if the epoch has ended first.
    Task<bool> await_turn(ReplicaEpoch& serving);
    Task<> scrub(ReplicaEpoch& serving, ObjectId object);
    void rest_after(ReplicaEpoch& serving, Instant began, std::uint64_t bytes);

    /// The first step waits, so that a restart is not followed by extra load.
    static constexpr Duration kDelay = 60s;

    Instant due_ = now() + kDelay;
    Instant saved_at_ = Instant::min();
    /// The rate and the period by which `due_` was set.
    std::optional<std::pair<std::uint64_t, std::uint64_t>> settings_;
};

}  // namespace sheepfold::replica
