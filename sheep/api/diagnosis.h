#pragma once

#include "control/membership/state.h"
#include "sheepfold/health/findings.h"

/// The findings that follow from what one node knows by itself, which includes all that beats carry. Does no
/// I/O.
namespace sheepfold::api {

namespace pb = admin::pb;

/// Whether I/O is served, and with how many copies: at most one finding, from which the status line is made.
struct Availability {
    /// Null if nothing is the matter.
    const health::Kind* kind = nullptr;
    std::string message;
    std::vector<Member> nodes;
    /// It is only that of a view change, which needs nobody's help, or of a node that waits to join.
    bool passing = false;
};

/// `serving` means with a lease.
Availability find_availability(const membership::State& state, bool serving);

/// All of them. With `usage`, the members' own figures stand in for what their beats say of their space.
pb::Health diagnose(const membership::State& state, const Availability& availability,
                    const pb::Usage* usage = nullptr);

/// Adds the slow nodes and links, and the nodes that are held out.
void add_laggards(const membership::State& state, pb::Health& found);

/// Sorted by address.
std::vector<std::string> addresses_of(std::vector<Member> nodes);
std::string listed(const std::vector<Member>& nodes);

}  // namespace sheepfold::api
