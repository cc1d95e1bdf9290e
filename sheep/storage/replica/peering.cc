#include "storage/replica/peering.h"

#include "coding/generation.h"
#include "proto/convert.h"

namespace sheepfold::replica {
namespace {

bool same_objects(const store::ShardState& one, const store::ShardState& other) {
    return one.digest == other.digest && one.objects == other.objects;
}

Answer answer_of(Seat seat, std::span<const Answer> answers) {
    const auto found = std::ranges::find(answers, seat, &Answer::seat);
    return found == answers.end() ? Answer{} : *found;
}

}  // namespace

ShardPlan plan_shard(protocol::HolderHistory& history, std::uint16_t bucket, std::span<const Seat> holders,
                     std::span<const Answer> answers, Epoch first_use) {
    const Epoch since = history.redundancy().since;
    ShardPlan plan{.bucket = bucket};
    Epoch& newest = plan.newest;
    for (const Answer& answer : answers) {
        if (answer.state.activated >= since) newest = std::max(newest, answer.state.activated);
        if (std::ranges::count(holders, answer.seat) == 0 || answer.has_leftovers)
            plan.strays.push_back(answer.seat);
    }
    // A shard serves only once all its holders have activated it, so any one of them can say that it never
    // did.
    // The latest epoch comes first, since its holders' answers usually settle all earlier ones.
    const Epoch first = std::max({newest.next(), since, first_use});
    for (Epoch epoch(history.epoch().value - 1); epoch >= first; --epoch.value) {
        protocol::HolderHistory::Fates then = history.fates(bucket, epoch);
        if (then.any_present) continue;
        if (history.redundancy().code && !then.could_write) continue;
        // It reaches back to the sources, since the holders in between may have given their copies up.
        if (then.any_lost && !plan.gap) plan.gap.emplace(newest.next(), epoch);
        plan.awaited = std::move(then.absent);
        if (!plan.awaited.empty()) return plan;
    }

    store::ShardState truth;
    for (const Answer& answer : answers) {
        const auto agrees = [&](Seat source) {
            return same_objects(answer_of(source, answers).state, answer.state);
        };
        if (!newest || answer.state.activated != newest || std::ranges::any_of(plan.sources, agrees))
            continue;
        plan.sources.push_back(answer.seat);
        plan.objects = std::max(plan.objects, answer.state.objects);
        truth = answer.state;
    }
    if (history.redundancy().code && plan.sources.size() > 1) {
        plan.sources.clear();
        for (const Answer& answer : answers) {
            if (answer.state.activated == newest) plan.sources.push_back(answer.seat);
        }
    }
    for (const Seat holder : holders) {
        const Answer answer = answer_of(holder, answers);
        const store::ShardState& state = answer.state;
        if (state.lacking == 0 && (state.activated == newest || same_objects(state, truth)))
            ++plan.whole_copies;
        if (answer.at_home().activated == history.epoch()) continue;
        plan.inactive.push_back(holder);
        if (plan.sources.size() > 1 || !same_objects(answer.at_home(), truth))
            plan.doubtful.push_back(holder);
    }
    plan.whole_copies -= std::min(plan.whole_copies, history.redundancy().needed_to_read() - 1);
    return plan;
}

pb::Listing choose_winners(std::uint16_t bucket, std::span<const pb::Listing> sources, unsigned may_lack) {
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
        object.set_disputed(tally.votes + may_lack < sources.size());
    }
    return truth;
}

void undo_unfinished_generations(pb::Listing& truth, Epoch newest) {
    for (pb::Listing::Object& object : *truth.mutable_objects()) {
        const Version version = from_proto(object.version());
        if (object.disputed() && version.epoch == newest)
            *object.mutable_version() = to_proto(coding::undoing(version));
        object.set_disputed(false);
    }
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
