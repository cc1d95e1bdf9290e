#include "storage/replica/peering.h"

#include "control/membership/absentees.h"
#include "proto/convert.h"

namespace sheepfold::replica {
namespace {

bool same_objects(const store::ShardState& one, const store::ShardState& other) {
    return one.digest == other.digest && one.objects == other.objects;
}

store::ShardState state_of(const Member* node, std::span<const Answer> answers) {
    const auto found = std::ranges::find(answers, node, &Answer::node);
    return found == answers.end() ? store::ShardState{} : found->state;
}

}  // namespace

Peering::Peering(const membership::EpochLog& log, Epoch epoch, const Redundancy& redundancy,
                 catalog::Losses lost)
    : log_(log), epoch_(epoch), redundancy_(redundancy), lost_(std::move(lost)) {}

Peering::Attendance Peering::attendance(std::uint16_t bucket, Epoch epoch) {
    Attendance result;
    const EpochRecord& then = *log_.at(epoch);
    if (!then.serving) return result;
    const EpochRecord& current = *log_.at(epoch_);
    const Placement& placement = placements_.try_emplace(epoch, then, redundancy_).first->second;
    for (const Member* holder : placement.holders(bucket).nodes) {
        const bool is_member = current.member(holder->id) != nullptr;
        // A node in memory that has restarted has forgotten. The shard waits until it is declared lost.
        if (is_member && (!current.charter.in_memory() || current.includes(*holder))) {
            result.any_present = true;
        } else if (lost_.covers(*holder)) {
            result.any_lost = true;
        } else {
            result.absent.insert(holder->id);
        }
    }
    return result;
}

Peering::Whereabouts Peering::whereabouts(std::uint16_t bucket, Epoch written) {
    Whereabouts result;
    const Epoch first = std::max(written, redundancy_.since);
    for (Epoch epoch(epoch_.value - 1); epoch >= first && result.absent.empty(); --epoch.value) {
        Attendance then = attendance(bucket, epoch);
        result = {.absent = std::move(then.absent), .any_lost = result.any_lost || then.any_lost};
    }
    return result;
}

NodeSet Peering::keepers(std::uint16_t bucket, std::span<const Member> absent) {
    NodeSet found;
    for (Epoch epoch(epoch_.value - 1); epoch && epoch >= redundancy_.since && found.size() < absent.size();
         --epoch.value) {
        const auto was_member = [&](const Member& node) {
            return log_.at(epoch)->member(node.id) != nullptr;
        };
        if (std::ranges::none_of(absent, was_member)) continue;
        for (const NodeId node : attendance(bucket, epoch).absent) {
            if (find_member(absent, node) != nullptr) found.insert(node);
        }
    }
    return found;
}

NodeSet absent_keepers(const membership::EpochLog& log, const catalog::Catalog& catalog, ShardId shard) {
    const auto redundancy = catalog.redundancies.find(shard.copies);
    if (redundancy == catalog.redundancies.end()) return {};
    return Peering(log, log.epoch(), redundancy->second, catalog.lost)
        .keepers(shard.bucket, membership::absentees(log, catalog));
}

ShardPlan Peering::plan(std::uint16_t bucket, const Holders& holders, std::span<const Answer> answers,
                        Epoch first_use) {
    ShardPlan plan{.bucket = bucket};
    Epoch newest;
    for (const Answer& answer : answers) {
        if (answer.state.activated >= redundancy_.since) newest = std::max(newest, answer.state.activated);
        if (!holders.contains(answer.node->id)) plan.strays.push_back(answer.node);
    }
    // A shard serves only once all its holders have activated it, so any one of them can say that it never
    // did.
    // The latest epoch comes first, since its holders' answers usually settle all earlier ones.
    const Epoch first = std::max({newest.next(), redundancy_.since, first_use});
    for (Epoch epoch(epoch_.value - 1); epoch >= first; --epoch.value) {
        Attendance then = attendance(bucket, epoch);
        if (then.any_present) continue;
        // It reaches back to the sources, since the holders in between may have given their copies up.
        if (then.any_lost && !plan.gap) plan.gap.emplace(newest.next(), epoch);
        plan.awaited = std::move(then.absent);
        if (!plan.awaited.empty()) return plan;
    }

    store::ShardState truth;
    for (const Answer& answer : answers) {
        const auto agrees = [&](const Member* source) {
            return same_objects(state_of(source, answers), answer.state);
        };
        if (!newest || answer.state.activated != newest || std::ranges::any_of(plan.sources, agrees))
            continue;
        plan.sources.push_back(answer.node);
        plan.objects = std::max(plan.objects, answer.state.objects);
        truth = answer.state;
    }
    for (const Member* holder : holders.nodes) {
        const store::ShardState state = state_of(holder, answers);
        if (state.lacking == 0 && (state.activated == newest || same_objects(state, truth)))
            ++plan.whole_copies;
        if (state.activated == epoch_) continue;
        plan.inactive.push_back(holder);
        if (plan.sources.size() > 1 || !same_objects(state, truth)) plan.doubtful.push_back(holder);
    }
    return plan;
}

pb::Listing choose_winners(std::uint16_t bucket, std::span<const pb::Listing> sources) {
    struct Tally {
        Version winner;
        std::size_t votes = 0;
    };
    std::map<std::pair<std::uint64_t, std::uint32_t>, Tally> tallies;
    for (const pb::Listing& source : sources) {
        for (const pb::Listing::Object& object : source.objects()) {
            Tally& tally = tallies[{object.layer(), object.index()}];
            const Version version = from_proto(object.version());
            if (version > tally.winner) tally = {.winner = version};
            if (version == tally.winner) ++tally.votes;
        }
    }
    pb::Listing truth;
    truth.set_bucket(bucket);
    for (const auto& [key, tally] : tallies) {
        pb::Listing::Object& object = *truth.add_objects();
        object.set_layer(key.first);
        object.set_index(key.second);
        *object.mutable_version() = to_proto(tally.winner);
        object.set_disputed(tally.votes < sources.size());
    }
    return truth;
}

std::vector<Correction> find_corrections(const store::ObjectTable& table, ShardId shard,
                                         const pb::Listing& truth) {
    std::map<ObjectId, Correction> wanted;
    for (const auto& [id, state] : table.objects_of(shard)) wanted[id] = {.object = id};
    for (const pb::Listing::Object& object : truth.objects()) {
        const ObjectId id{.shard = shard, .layer = LayerId(object.layer()), .index = object.index()};
        wanted[id] = {.object = id, .winner = from_proto(object.version()), .fetch_now = object.disputed()};
    }
    std::vector<Correction> corrections;
    for (auto& [id, correction] : wanted) {
        const ObjectState state = table.find(id);
        correction.fetch_now &= state.version != correction.winner;
        if (state.reported() != correction.winner || correction.fetch_now) corrections.push_back(correction);
    }
    return corrections;
}

}  // namespace sheepfold::replica
