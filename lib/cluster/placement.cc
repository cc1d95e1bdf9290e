// Weighted rendezvous hashing picks a node in each zone. The zones are then ranked by Pareto sampling (Rosén,
// 1997): taking the top few of plain rendezvous scores would overfill small zones.
//
// The arithmetic is IEEE addition, multiplication and division alone, which every CPU rounds alike. The C
// library's log and exp differ from one release to the next.
#include "sheepfold/cluster/placement.h"

#include <cmath>
#include <limits>
#include <map>
#include <numbers>
#include <tuple>

namespace sheepfold {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

/// Turns a hash into an exponentially distributed number: -ln(u), for u in (0, 1).
double exponential(std::uint64_t hash) {
    int exponent = 0;
    const double mantissa = std::frexp(static_cast<double>(hash >> 11U | 1U), &exponent);
    const double z = (1 - mantissa) / (1 + mantissa);
    double series = 0;
    for (int odd = 13; odd > 0; odd -= 2) series = series * z * z + 1.0 / odd;
    return (53 - exponent) * std::numbers::ln2 + 2 * z * series;
}

/// e^x - 1, close enough and increasing.
double exp_minus_one(double x) {
    double result = x / 4096;
    for (int i = 0; i < 12; ++i) result *= result + 2;
    return result;
}

}  // namespace

struct Placement::Draw {
    double rank = 0;
    double time = kNever;
    /// Who has the zone's place, and who would fill in from this zone.
    const Candidate* best = nullptr;
    const Member* best_member = nullptr;
};

Placement::Placement(const EpochRecord& record, const Redundancy& redundancy) : redundancy_(redundancy) {
    std::map<Zone, std::map<NodeId, Candidate>> zones;
    for (const auto* nodes : {&record.members, &record.leave}) {
        for (const Member& node : *nodes) {
            if (node.weight > 0)
                zones[node.zone][node.id] = {.node = &node,
                                             .member = nodes == &record.members && !node.diskless};
        }
    }
    double remaining_weight = 0;
    for (const auto& [zone, candidates] : zones) {
        Domain& domain = domains_.emplace_back();
        for (const auto& [id, candidate] : candidates) {
            domain.candidates.push_back(candidate);
            domain.weight += static_cast<double>(candidate.node->weight);
        }
        remaining_weight += domain.weight;
    }

    // A zone holds at most one copy, so what the heaviest cannot take is shared among the rest.
    std::ranges::stable_sort(domains_, std::greater(), &Domain::weight);
    if (domains_.size() <= redundancy.copies) return;
    double remaining_copies = redundancy.copies;
    for (Domain& domain : domains_) {
        const double share = remaining_copies * domain.weight / remaining_weight;
        if (share < 1) {
            domain.odds = share / (1 - share);
        } else {
            remaining_copies -= 1;
            remaining_weight -= domain.weight;
        }
    }
}

Placement::Draw Placement::draw(const Domain& domain, std::uint16_t bucket) {
    Draw result;
    double member_time = kNever;
    for (const Candidate& candidate : domain.candidates) {
        const Uuid& id = candidate.node->id.value;
        const double time =
            exponential(mix(mix(id.high + bucket) ^ id.low)) / static_cast<double>(candidate.node->weight);
        if (time < result.time) std::tie(result.time, result.best) = std::tuple(time, &candidate);
        if (candidate.member && time < member_time) {
            std::tie(member_time, result.best_member) = std::tuple(time, candidate.node);
        }
    }
    result.time *= domain.weight;
    if (domain.odds > 0) result.rank = exp_minus_one(result.time) / domain.odds;
    return result;
}

Holders Placement::holders(std::uint16_t bucket) const {
    std::vector<Draw> draws;
    draws.reserve(domains_.size());
    for (const Domain& domain : domains_) draws.push_back(draw(domain, bucket));
    std::ranges::sort(draws, {}, [](const Draw& d) { return std::tuple(d.rank, d.time, d.best->node->id); });

    Holders holders{.complete = true};
    for (std::size_t i = 0; i < draws.size() && i < redundancy_.copies; ++i) {
        if (draws[i].best->member) {
            holders.nodes.push_back(std::exchange(draws[i].best_member, nullptr));
        } else {
            holders.complete = false;
        }
    }
    for (const Draw& spare : draws) {
        if (holders.nodes.size() >= redundancy_.min_copies) break;
        if (spare.best_member != nullptr) holders.nodes.push_back(spare.best_member);
    }
    const ShardId shard{.copies = redundancy_.copies, .bucket = bucket};
    for (std::size_t i = holders.nodes.size(); i-- > 0 && holders.nodes.size() > redundancy_.min_copies;) {
        if (!std::ranges::binary_search(holders.nodes[i]->excused, shard)) continue;
        holders.nodes.erase(holders.nodes.begin() + i);
        holders.complete = false;
    }
    holders.writable = holders.nodes.size() >= redundancy_.min_copies;
    return holders;
}

}  // namespace sheepfold
