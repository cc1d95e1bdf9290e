#include "storage/replica/leader.h"

#include "base/log.h"
#include "protocol/peering_messages.h"
#include "storage/replica/peering.h"

namespace sheepfold::replica {
namespace {

using wire::Method;

/// Bounds a message, a transaction, and how long one disturbed shard delays another.
constexpr std::uint64_t kObjectsPerBatch = 2048;
constexpr Duration kLongestPurgePoll = 2s;

constexpr Duration kNotePatience = 5s;

/// Buckets, by the first and last epoch of their gap.
using Gaps = std::map<std::pair<Epoch, Epoch>, std::vector<std::uint16_t>>;
/// By the first bucket of their group.
using Answers = std::vector<std::vector<Answer>>;
template <typename Proto>
using ByNode = std::map<NodeId, Proto>;

store::ShardState state_in(const pb::Survey::Shard& shard) {
    return {.activated = Epoch(shard.activated()),
            .digest = shard.digest(),
            .objects = shard.objects(),
            .lacking = shard.lacking()};
}

class Leader {
public:
    Leader(ReplicaEpoch& serving, const Redundancy& redundancy) : serving_(serving), redundancy_(redundancy) {
        const unsigned shards = redundancy.shards(serving.map.record().parameters.buckets);
        for (unsigned bucket = 0; bucket < shards; bucket += redundancy.width()) {
            const std::vector<Seat> holders = seats(static_cast<std::uint16_t>(bucket));
            if (!holders.empty() && holders.front().node->id == serving.self())
                closed_.insert(static_cast<std::uint16_t>(bucket));
        }
    }

    Task<> open_all() {
        while (!closed_.empty() && !serving_.ended) {
            const Grounds grounds = current_grounds();
            if (const auto done = co_await peer(); !done) {
                log::debug("peering will be tried again: {}", done.error().message);
                co_await serving_.pause(kRetryPause);
                continue;
            }
            // What is still closed waits for absent nodes, and only another epoch brings those back.
            while (!closed_.empty() && !serving_.ended && current_grounds() == grounds)
                co_await serving_.changed.wait();
        }
    }

    Task<> purge_strays() {
        for (Duration poll = kRetryPause / 4; !strays_.empty() && !serving_.ended;) {
            (void)co_await purge_once();
            if (!strays_.empty()) co_await serving_.pause(poll);
            poll = std::min(poll * 2, kLongestPurgePoll);
        }
    }

    /// Reads wait in a group that has too few holders to decode, although it is open.
    Task<> name_absent_holders() {
        while (!undecodable_.empty() && !serving_.ended) {
            const Grounds grounds = current_grounds();
            NodeSet awaited;
            for (const std::uint16_t bucket : undecodable_) {
                if (grounds.first_use < serving_.epoch())
                    awaited.merge(protocol::absent_keepers(serving_.cluster.log(), serving_.catalog(),
                                                           {.pool = redundancy_.id, .bucket = bucket}));
            }
            serving_.set_awaited({.what = Wait::For::fragments, .pool = redundancy_.id}, std::move(awaited));
            while (!serving_.ended && current_grounds() == grounds) co_await serving_.changed.wait();
        }
    }

private:
    /// What in the catalog decides whom a shard waits for.
    struct Grounds {
        catalog::Losses lost;
        Epoch first_use;

        bool operator==(const Grounds&) const = default;
    };

    [[nodiscard]] Grounds current_grounds() const {
        return {.lost = serving_.catalog().lost,
                .first_use = serving_.catalog().first_use_of(redundancy_.id).value_or(serving_.epoch())};
    }

    const Holders& holders(std::uint16_t bucket) {
        return *serving_.map.holders({.pool = redundancy_.id, .bucket = bucket});
    }

    [[nodiscard]] std::uint16_t end_of_group(std::uint16_t first) const {
        return static_cast<std::uint16_t>(first + redundancy_.width());
    }

    /// The holders of the group that begins there.
    std::vector<Seat> seats(std::uint16_t first) {
        std::vector<Seat> found;
        for (std::uint16_t bucket = first; bucket < end_of_group(first); ++bucket) {
            for (const Member* node : holders(bucket).nodes)
                found.push_back({.node = node, .bucket = bucket});
        }
        return found;
    }

    void add_bucket(pb::Shards& shards, std::uint16_t bucket) const {
        shards.set_epoch(serving_.epoch().value);
        shards.set_pool(redundancy_.id.value);
        shards.add_buckets(bucket);
    }

    /// Sends each node its request at once, and fails if any of them does.
    template <typename Proto>
    Task<Result<ByNode<std::string>>> ask_each(Method method, const ByNode<Proto>& requests) {
        std::vector<wire::Message> messages;
        messages.reserve(requests.size());
        std::vector<Task<wire::Reply>> calls;
        for (const auto& [node, request] : requests) {
            messages.push_back(protocol::encode(request, serving_.level()));
            calls.push_back(
                serving_.peers.call(*serving_.map.record().member(node), method, messages.back()));
        }
        auto replies = co_await when_all(std::move(calls));
        ByNode<std::string> heads;
        auto reply = replies.begin();
        for (const auto& [node, request] : requests) {
            if (!*reply) co_return pass_on(*reply);
            heads[node] = std::move((*reply++)->head);
        }
        co_return heads;
    }

    Task<Result<Answers>> survey(const ByNode<pb::Shards>& requests) {
        const auto heads = co_await ask_each(Method::survey, requests);
        if (!heads) co_return pass_on(heads);
        Answers answers(serving_.map.record().parameters.buckets);
        for (const auto& [node, head] : *heads) {
            const auto parsed = wire::parse<pb::Survey>(head);
            if (!parsed) co_return pass_on(parsed);
            const Member* member = serving_.map.record().member(node);
            const auto take = [&](std::uint16_t bucket, const pb::Survey::Shard& shard) {
                answers[redundancy_.first_of_group(bucket)].push_back(
                    {.seat = {.node = member, .bucket = bucket},
                     .state = state_in(shard),
                     .home = shard.has_home() ? std::optional(state_in(shard.home())) : std::nullopt,
                     .has_leftovers = shard.has_leftovers()});
            };
            if (auto read = protocol::read_survey(*parsed, requests.at(node), take); !read)
                co_return pass_on(read);
        }
        co_return answers;
    }

    Task<Result<>> peer() {
        pb::Shards shards;
        for (const std::uint16_t first : closed_) {
            for (std::uint16_t bucket = first; bucket < end_of_group(first); ++bucket)
                add_bucket(shards, bucket);
        }
        ByNode<pb::Shards> requests;
        for (const Member& member : serving_.map.record().members) requests[member.id] = shards;
        auto answers = co_await survey(requests);
        if (!answers) co_return pass_on(answers);

        const Grounds grounds = current_grounds();
        protocol::HolderHistory history(serving_.cluster.log(), serving_.epoch(), redundancy_, grounds.lost);
        NodeSet awaited;
        Gaps gaps;
        std::vector<ShardPlan> undisturbed;
        std::vector<ShardPlan> disturbed;
        for (const std::uint16_t bucket : closed_) {
            ShardPlan plan =
                plan_shard(history, bucket, seats(bucket), (*answers)[bucket], grounds.first_use);
            if (plan.awaited.empty() && plan.gap) gaps[*plan.gap].push_back(bucket);
            awaited.insert(plan.awaited.begin(), plan.awaited.end());
            if (plan.awaited.empty())
                (plan.doubtful.empty() ? undisturbed : disturbed).push_back(std::move(plan));
        }
        serving_.set_awaited({.what = Wait::For::peering, .pool = redundancy_.id}, std::move(awaited));
        if (auto noted = co_await note(gaps); !noted) co_return noted;

        std::vector<Task<Result<>>> waves;
        waves.push_back(activate_and_open(undisturbed));
        waves.push_back(settle_in_batches(disturbed));
        co_return co_await all_succeed(std::move(waves));
    }

    /// Before the shards are activated, after which peering would no longer see their gaps.
    Task<Result<>> note(const Gaps& gaps) {
        for (const auto& [epochs, buckets] : gaps) {
            if (serving_.level() < kLevel2) {
                log::error(
                    "{} shards go back to an older state or to zeros, since all of their holders are lost",
                    buckets.size());
                continue;
            }
            log::error("{} shards have lost what was written in epochs {} to {}; see 'collie cluster health'",
                       buckets.size(), epochs.first.value, epochs.second.value);
            catalog::Action action = catalog::NoteGap{.pool = redundancy_.id,
                                                      .buckets = buckets,
                                                      .first = epochs.first,
                                                      .last = epochs.second,
                                                      .epoch = serving_.epoch()};
            if (auto done = co_await serving_.cluster.change(std::move(action), now() + kNotePatience); !done)
                co_return done;
            gaps_noted_at_ = serving_.catalog().position.sequence;
        }
        co_return serving_.check_current();
    }

    Task<Result<>> settle_in_batches(std::span<const ShardPlan> plans) {
        Result<> outcome;
        while (!plans.empty() && !serving_.ended) {
            std::size_t count = 0;
            for (std::uint64_t objects = 0; count < plans.size() && objects < kObjectsPerBatch; ++count) {
                objects += plans[count].objects;
            }
            if (auto done = co_await activate_and_open(plans.first(count)); !done) outcome = std::move(done);
            plans = plans.subspan(count);
        }
        co_return outcome;
    }

    /// The lists of the sources, by group.
    Task<Result<std::map<std::uint32_t, std::vector<pb::Listing>>>> list(std::span<const ShardPlan> plans) {
        ByNode<pb::Shards> requests;
        for (const ShardPlan& plan : plans) {
            if (plan.doubtful.empty()) continue;
            for (const Seat source : plan.sources) add_bucket(requests[source.node->id], source.bucket);
        }
        const auto heads = co_await ask_each(Method::list_objects, requests);
        if (!heads) co_return pass_on(heads);
        std::map<std::uint32_t, std::vector<pb::Listing>> listings;
        for (const auto& [node, head] : *heads) {
            auto parsed = wire::parse<pb::Listings>(head);
            if (!parsed) co_return pass_on(parsed);
            if (!std::ranges::equal(parsed->shards(), requests[node].buckets(), {}, &pb::Listing::bucket)) {
                co_return fail(Code::corrupt, "a node listed other shards than it was asked for");
            }
            for (pb::Listing& listing : *parsed->mutable_shards()) {
                const std::uint16_t group =
                    redundancy_.first_of_group(static_cast<std::uint16_t>(listing.bucket()));
                listings[group].push_back(std::move(listing));
            }
        }
        co_return listings;
    }

    Task<Result<>> activate_and_open(std::span<const ShardPlan> plans) {
        auto listings = co_await list(plans);
        if (!listings) co_return pass_on(listings);
        ByNode<pb::Activate> activations;
        ByNode<pb::Shards> openings;
        for (const ShardPlan& plan : plans) {
            for (const auto& [node, bucket] : plan.inactive)
                add_bucket(*activations[node->id].mutable_shards(), bucket);
            for (const auto& [node, bucket] : seats(plan.bucket)) {
                add_bucket(openings[node->id], bucket);
                openings[node->id].add_whole_copies(plan.whole_copies);
                openings[node->id].set_catalog_sequence(gaps_noted_at_);
            }
            if (plan.doubtful.empty()) continue;
            pb::Listing truth =
                choose_winners(plan.bucket, (*listings)[plan.bucket], redundancy_.code.parity);
            if (redundancy_.code) undo_unfinished_generations(truth, plan.newest);
            for (const auto& [node, bucket] : plan.doubtful)
                (*activations[node->id].add_listings() = truth).set_bucket(bucket);
        }
        if (const auto done = co_await ask_each(Method::activate, activations); !done)
            co_return pass_on(done);
        if (const auto done = co_await ask_each(Method::open_shards, openings); !done)
            co_return pass_on(done);

        for (const ShardPlan& plan : plans) {
            closed_.erase(plan.bucket);
            if (!plan.strays.empty() && holders(plan.bucket).is_full_set())
                strays_[plan.bucket] = plan.strays;
            if (redundancy_.code && plan.objects > 0 && seats(plan.bucket).size() < redundancy_.code.data)
                undecodable_.push_back(plan.bucket);
        }
        co_return {};
    }

    /// An old copy goes only once every holder has its own.
    Task<Result<>> purge_once() {
        ByNode<pb::Shards> requests;
        for (const auto& [bucket, nodes] : strays_) {
            for (const Seat holder : seats(bucket)) add_bucket(requests[holder.node->id], holder.bucket);
        }
        auto answers = co_await survey(requests);
        if (!answers) co_return pass_on(answers);

        ByNode<pb::Shards> purges;
        std::vector<std::uint16_t> buckets;
        for (const auto& [bucket, nodes] : strays_) {
            const auto is_whole = [](const Answer& answer) { return answer.at_home().lacking == 0; };
            const std::vector<Answer>& some = (*answers)[bucket];
            if (std::cmp_less(std::ranges::count_if(some, is_whole), seats(bucket).size())) continue;
            buckets.push_back(bucket);
            for (const Seat stray : nodes) add_bucket(purges[stray.node->id], stray.bucket);
        }
        if (const auto done = co_await ask_each(Method::purge, purges); !done) co_return pass_on(done);
        for (const std::uint16_t bucket : buckets) strays_.erase(bucket);
        co_return {};
    }

    ReplicaEpoch& serving_;
    Redundancy redundancy_;
    /// Groups go by their first bucket.
    std::set<std::uint16_t> closed_;
    std::uint64_t gaps_noted_at_ = 0;
    std::map<std::uint16_t, std::vector<Seat>> strays_;
    std::vector<std::uint16_t> undecodable_;
};

}  // namespace

Task<> lead_shards(ReplicaEpochPointer serving, Redundancy redundancy) {
    // Not from within the observer of the view.
    co_await yield();
    if (serving->ended) co_return;
    Leader leader(*serving, redundancy);
    // A shard that waits for an absent node keeps the old copies of the others too, which does no harm.
    co_await leader.open_all();
    Task<> naming = leader.name_absent_holders();
    naming.start();
    co_await leader.purge_strays();
    co_await naming;
}

}  // namespace sheepfold::replica
