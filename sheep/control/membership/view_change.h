#pragma once

#include <optional>
#include <string>

#include "control/membership/state.h"

namespace sheepfold::membership {

/// The master's side of a view change: FLUSH, a proposal to the voters, VIEW, and RESUME. One object serves
/// one latest record, so its ack set is ready before VIEW is sent. Does no I/O.
class ViewChange {
public:
    explicit ViewChange(State& state) : state_(&state) {}

    /// Takes the next step, if this node is the master and one is due. Returns a value that it has decided by
    /// force, which the caller installs.
    std::optional<pb::History> advance();
    void resend();

    void on_flushed(NodeId from, StartId start, const pb::Control::Flushed& answer);
    void on_view_ack(NodeId from, StartId start, const std::set<StartId>& lapsed);
    /// Ends the grace time of a recovery. With `force`, goes on even without a quorum.
    void hurry(bool force);

private:
    enum class Phase : std::uint8_t { idle, flushing, proposing };
    /// One run's answer, with its catalog if that was ahead of this node's.
    struct Flushed {
        StartId start;
        pb::CatalogStep step;
        /// At level 1.
        catalog::CatalogPointer whole;
    };

    [[nodiscard]] bool forced() const { return force_ && state_->now < hurry_until_; }
    [[nodiscard]] bool may_begin(const Planner& planner, const Plan& plan);
    [[nodiscard]] bool has_flushed(NodeId node) const;
    std::optional<pb::History> collect_flushes(const Planner& planner, const Plan& plan);
    /// None while this node has yet to fetch the newest catalog.
    [[nodiscard]] std::optional<pb::History> make_value(EpochRecord record, bool by_force) const;
    void propose();
    void collect_acks(const Planner& planner);
    [[nodiscard]] pb::Control resume_message() const;

    State* state_;
    Phase phase_ = Phase::idle;
    std::optional<Instant> quorum_since_;
    Instant hurry_until_ = Instant::min();
    bool force_ = false;

    /// Those who have had this step's message since the last resend.
    NodeSet asked_;
    std::map<NodeId, Flushed> flushed_;
    std::string proposal_;

    NodeSet shown_view_;
    NodeSet acked_;
    LapsedLeases lapsed_;
    bool resumed_ = false;
};

}  // namespace sheepfold::membership
