#pragma once

#include <map>
#include <set>

#include "control/catalog/catalog.h"

namespace sheepfold::catalog {

/// When each schedule is due, by this node's boot clock. A node that sees a turn being taken counts from
/// then, so its time of day matters only for what happened while it was away, and then only once.
class Timetable {
public:
    struct Key {
        VdiId vdi;
        std::chrono::seconds every{};

        auto operator<=>(const Key&) const = default;
    };
    struct Entry {
        Schedule schedule;
        Instant due;
        /// It is due by then, whatever the time of day.
        Instant surely_due;
        /// When to look at it next.
        Instant next_look;
    };

    /// Takes time only for the VDIs that have changed.
    void follow(const Catalog& catalog, Instant now, WallTime wall_time);

    [[nodiscard]] const std::map<Key, Entry>& entries() const { return entries_; }
    /// Instant::max() if there is no schedule.
    [[nodiscard]] Instant next_look() const {
        return looks_.empty() ? Instant::max() : looks_.begin()->first;
    }
    /// The entry to look at next, which then comes up again at that time unless its turn is taken.
    std::pair<Key, Entry> take_next(Instant again);

    /// The schedule once its turn has been taken now.
    static Schedule after_turn(const Entry& entry, Instant now, WallTime wall_time);

private:
    void forget(const Key& key);

    SharedMap<VdiId, Vdi> seen_;
    Epoch epoch_;
    std::map<Key, Entry> entries_;
    std::set<std::pair<Instant, Key>> looks_;
};

}  // namespace sheepfold::catalog
