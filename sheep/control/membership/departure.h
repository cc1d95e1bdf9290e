#pragma once

#include <set>

#include "control/membership/state.h"

namespace sheepfold::membership {

/// The two clean ways to end, each within a bounded time: a leave, in which the node stays only to vote
/// itself out, and a shutdown, in which all nodes finish their clients' writes and stop with no new epoch.
/// Does no I/O.
class Departure {
public:
    explicit Departure(State& state) : state_(state) {}

    void leave();
    /// Tells the others too. `runs` are those that stop.
    void shut_down(std::set<StartId> runs);
    /// This node's clients have no write under way any more.
    void drained();

    /// Whether a leaver is done voting once `record` is decided. It then does not log the record: its store
    /// ends with the last epoch that it served, just as after a crash.
    bool is_released_by(const EpochRecord& record);
    void advance();
    void resend();

private:
    [[nodiscard]] bool may_end() const;

    State& state_;
    Instant deadline_ = Instant::max();
    Epoch released_by_;
    std::set<StartId> stopping_;
};

}  // namespace sheepfold::membership
