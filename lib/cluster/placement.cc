// Weighted rendezvous hashing picks a node in each zone. The zones are then ranked by Pareto sampling (Rosén,
// 1997): taking the top few of plain rendezvous scores would overfill small zones. Fragments go to
// the winner of a draw for each position in turn, so that a new node takes few positions from others.
//
// The arithmetic is IEEE addition, multiplication and division alone, which every CPU rounds alike. The C
// library's log and exp differ from one release to the next.
#include "sheepfold/cluster/placement.h"

#include <cmath>
#include <limits>
#include <map>
#include <numbers>
#include <tuple>
#include <utility>

namespace sheepfold {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

/// -ln(u), for u = `scaled` / 2^53 in (0, 1).
double minus_log(double scaled) {
    int exponent = 0;
    const double mantissa = std::frexp(scaled, &exponent);
    const double z = (1 - mantissa) / (1 + mantissa);
    double series = 0;
    for (int odd = 13; odd > 0; odd -= 2) series = series * z * z + 1.0 / odd;
    return (53 - exponent) * std::numbers::ln2 + 2 * z * series;
}

/// Turns a hash into an exponentially distributed number.
double exponential(std::uint64_t hash) {
    return minus_log(static_cast<double>(hash >> 11U | 1U));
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

Placement::Placement(const EpochRecord& record, const Redundancy& redundancy)
    : redundancy_(redundancy), shards_(redundancy.shards(record.parameters.buckets)) {
    std::map<Zone, std::map<NodeId, Candidate>> zones;
    for (const auto* nodes : {&record.members, &record.leave}) {
        for (const Member& node : *nodes) {
            if (const std::uint64_t weight = node.weight_in(redundancy.disk_class); weight > 0)
                zones[node.zone][node.id] = {
                    .node = &node,
                    .weight = static_cast<double>(weight),
                    .member = nodes == &record.members && node.stores(redundancy.disk_class)};
        }
    }
    double remaining_weight = 0;
    for (const auto& [zone, candidates] : zones) {
        Domain& domain = domains_.emplace_back();
        for (const auto& [id, candidate] : candidates) {
            domain.candidates.push_back(candidate);
            domain.weight += candidate.weight;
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
            domain.pace = minus_log(std::ldexp(1 - share, 53));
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
        const double time = exponential(mix(mix(id.high + bucket) ^ id.low)) / candidate.weight;
        if (time < result.time) std::tie(result.time, result.best) = std::tuple(time, &candidate);
        if (candidate.member && time < member_time) {
            std::tie(member_time, result.best_member) = std::tuple(time, candidate.node);
        }
    }
    result.time *= domain.weight;
    if (domain.odds > 0) result.rank = exp_minus_one(result.time) / domain.odds;
    return result;
}

void Placement::draw_group(std::uint16_t first_bucket) const {
    std::vector<const Domain*> left;
    left.reserve(domains_.size());
    for (const Domain& domain : domains_) left.push_back(&domain);
    drawn_group_ = first_bucket;
    drawn_.assign(redundancy_.width(), nullptr);
    for (unsigned position = 0; position < drawn_.size() && !left.empty(); ++position) {
        // Zones that must hold a fragment of every group draw alike, and alone once they need all that is
        // left.
        const auto is_bound = [](const Domain* domain) { return domain->pace == 0; };
        const bool only_bound =
            std::cmp_greater_equal(std::ranges::count_if(left, is_bound), drawn_.size() - position);
        std::tuple<double, NodeId> best(kNever, NodeId());
        auto winner = left.begin();
        for (auto domain = left.begin(); domain != left.end(); ++domain) {
            if (only_bound && !is_bound(*domain)) continue;
            const Draw drawn = draw(**domain, static_cast<std::uint16_t>(first_bucket + position));
            const std::tuple rank(drawn.time / (is_bound(*domain) ? 1 : (*domain)->pace),
                                  drawn.best->node->id);
            if (best < rank) continue;
            best = rank;
            winner = domain;
            drawn_[position] = drawn.best->member ? drawn.best->node : nullptr;
        }
        left.erase(winner);
    }
}

/// Nobody stands in for an absent holder.
Holders Placement::holder_of_fragments(std::uint16_t bucket) const {
    if (bucket >= shards_) return {};
    const std::uint16_t first = redundancy_.first_of_group(bucket);
    if (drawn_.empty() || drawn_group_ != first) draw_group(first);
    Holders holders;
    if (const Member* holder = drawn_[bucket - first]) holders.nodes.push_back(holder);
    holders.writable = holders.complete = std::ranges::count(drawn_, nullptr) == 0;
    return holders;
}

Holders Placement::holders(std::uint16_t bucket) const {
    if (redundancy_.code) return holder_of_fragments(bucket);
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
    const ShardId shard{.pool = redundancy_.id, .bucket = bucket};
    for (std::size_t i = holders.nodes.size(); i-- > 0 && holders.nodes.size() > redundancy_.min_copies;) {
        if (!std::ranges::binary_search(holders.nodes[i]->excused, shard)) continue;
        holders.nodes.erase(holders.nodes.begin() + i);
        holders.complete = false;
    }
    holders.writable = holders.nodes.size() >= redundancy_.min_copies;
    return holders;
}

}  // namespace sheepfold
