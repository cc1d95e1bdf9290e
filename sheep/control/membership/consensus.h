#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "control/membership/electorate.h"
#include "membership.pb.h"

namespace sheepfold::membership {

/// What the failure detector says of the voters.
struct Suspicions {
    /// With the incarnation in which each is trusted; this node is among them.
    std::map<NodeId, Incarnation> trusted;
    /// Those known to have restarted since their record.
    NodeSet restarted;
};

/// One voter's part in deciding one value, with a rotating coordinator, after Aguilera, Chen and Toueg,
/// "Failure detection and consensus in the crash-recovery model" (2000). The electorate says which of the two
/// algorithms runs: with stable storage, or without. Does no I/O.
class Consensus {
public:
    /// What a voter must not forget.
    struct Ballot {
        std::uint64_t round = 0;
        /// The round in which the estimate was adopted; 0 for a mere proposal.
        std::uint64_t adopted_in = 0;
        /// Empty for none.
        std::string estimate;
    };

    struct Effects {
        std::optional<Ballot> persist;
        /// Held until `persist` is durable. Some are to this node.
        std::vector<std::pair<NodeId, pb::Vote>> send;
        std::optional<std::string> decided;
    };

    Consensus(NodeId self, Electorate electorate, Ballot stored, Suspicions suspicions);

    static pb::Vote proposal(std::string value);

    void receive(NodeId from, const pb::Vote& vote);
    void observe(Suspicions suspicions);
    /// Links lose messages, so the last one to each voter is repeated from time to time.
    void resend();
    Effects take_effects() { return std::exchange(effects_, {}); }

private:
    enum class Phase : std::uint8_t { following, gathering_estimates, awaiting_proposal, gathering_acks };

    [[nodiscard]] NodeId coordinator_of(std::uint64_t round) const;
    [[nodiscard]] bool answered_by_quorum() const;
    void enter_round(std::uint64_t at_least);
    void begin_gathering(Phase phase);
    void lock_estimate();
    void take_proposal(const std::string& value);
    void answer_coordinator(const pb::Vote& vote);
    void count_answer(NodeId from, const pb::Vote& vote);
    void decide(const std::string& value);

    [[nodiscard]] pb::Vote make(pb::Vote::Kind kind, std::uint64_t attempt) const;
    void send(NodeId to, const pb::Vote& vote);
    void store();

    NodeId self_;
    Electorate electorate_;
    Ballot ballot_;
    Suspicions suspicions_;
    Incarnation coordinator_incarnation_;
    std::optional<std::string> decision_;
    std::map<NodeId, pb::Vote> last_sent_;

    // As the coordinator.
    Phase phase_ = Phase::following;
    std::uint64_t attempt_ = 0;
    NodeSet answered_;
    Ballot best_;

    Effects effects_;
};

}  // namespace sheepfold::membership
