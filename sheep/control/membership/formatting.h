#pragma once

#include <optional>

#include "control/membership/state.h"

namespace sheepfold::membership {

struct FormatOrder {
    ClusterParameters parameters;
    unsigned copies = 0;
    unsigned min_copies = 0;
    StorageWish storage;
};

/// Makes the first record, with the consent of every node present. Of two formats at once, the one with the
/// lower cluster id wins. Does no I/O.
class Formatting {
public:
    explicit Formatting(State& state) : state_(state) {}

    /// Its end is reported in Effects::outcome.
    void begin(const FormatOrder& order);
    void abandon() { order_.reset(); }
    /// Returns the first record once all have consented. The caller installs it.
    std::optional<pb::History> advance();
    void resend() { asked_.clear(); }

    void on_request(NodeId from, ClusterId cluster);
    void on_consent(NodeId from, const pb::Control::Consent& consent);

private:
    [[nodiscard]] bool has_promised() const { return state_.now < promised_until_; }
    void give_up(std::unexpected<Error> error);
    Result<pb::History> first_record() const;

    State& state_;
    std::optional<FormatOrder> order_;
    NodeSet asked_;
    NodeSet consenting_;
    ClusterId promised_;
    Instant promised_until_ = Instant::min();
};

}  // namespace sheepfold::membership
