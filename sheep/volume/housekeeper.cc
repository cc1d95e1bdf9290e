#include "volume/housekeeper.h"

#include "base/log.h"
#include "control/catalog/layers.h"
#include "volume/moving.h"
#include "volume/recoding.h"
#include "volume/thinning.h"

namespace sheepfold::volume {
namespace {

using catalog::Layer;

constexpr Duration kJobPause = 200ms;
constexpr Duration kStuckRetryPause = 10s;
constexpr Duration kLongestJobPause = 10min;
constexpr Duration kPatience = 5s;
/// Merges on the holders and thinning only wait for round trips, so they take so many objects side by side.
constexpr unsigned kObjectsSideBySide = 8;
/// Guests go on overwriting what a branch point has, and nothing announces that.
constexpr Duration kThinEvery = 1h;

/// A full store or a block without a good copy, which another try soon after would meet again.
bool is_lasting(const Error& error) {
    return error.code == Code::full || error.code == Code::corrupt;
}

class Housekeeper {
public:
    Housekeeper(const Gateways& all, Gateway& gateway)
        : all_(all), gateway_(gateway), context_(gateway.context()) {}

    Task<> run() {
        while (true) {
            const GatewayEpochPointer serving = context_.serving;
            const auto seen = context_.cluster.view().catalog;
            Instant wake_at = Instant::max();
            if (const auto job = serving ? choose(serving, wake_at) : std::nullopt) {
                context_.moving_layers = {job->layer, catalog().layers.at(job->layer).parent};
                note(*serving, job->layer, co_await carry_out(serving, *job));
                context_.moving_layers.clear();
                continue;
            }
            if (serving && now() >= thin_at_) {
                co_await thin_next(serving);
                continue;
            }
            if (serving) wake_at = std::min(wake_at, thin_at_);
            while (serving == context_.serving && seen == context_.cluster.view().catalog &&
                   now() < wake_at) {
                co_await context_.changed.wait_until(wake_at);
            }
        }
    }

private:
    using Step = std::function<Task<Result<>>(std::uint32_t)>;
    /// One job's way through its objects.
    struct Tour {
        catalog::LayerJob job;
        Layer::Work work;
        /// Those that are left.
        std::span<const std::uint32_t> indexes;
        const Step& step;
        Result<> damaged;
    };

    [[nodiscard]] const catalog::Catalog& catalog() const { return *context_.cluster.view().catalog; }

    /// From the catalog of this moment, since a merge can make a frozen layer writable. Older layers come
    /// first, so that a row of deleted snapshots sinks into the lowest without moving any block twice.
    std::optional<catalog::LayerJob> choose(const GatewayEpochPointer& serving, Instant& wake_at) {
        std::vector<catalog::LayerJob> jobs = catalog::find_jobs(catalog());
        std::erase_if(jobs, [&](const catalog::LayerJob& job) { return !is_mine(serving, job); });
        const auto is_gone = [&](const auto& entry) {
            return !std::ranges::binary_search(jobs, entry.first, {}, &catalog::LayerJob::layer);
        };
        std::erase_if(context_.stuck_layers, is_gone);
        std::erase_if(put_off_, is_gone);
        for (const catalog::LayerJob& job : jobs) {
            const auto later = put_off_.find(job.layer);
            if (later == put_off_.end() || later->second.until <= now()) return job;
            wake_at = std::min(wake_at, later->second.until);
        }
        return std::nullopt;
    }

    void note(const GatewayEpoch& serving, LayerId layer, const Result<>& outcome) {
        if (outcome) return;
        const bool lasting = std::exchange(lacks_zones_, false) || is_lasting(outcome.error());
        Delay& delay = put_off_[layer];
        delay.until = now() + (lasting ? delay.when_stuck : kJobPause);
        if (!lasting) return;
        // A write that a holder had no room for has ended the epoch, and so would the next.
        if (serving.ended) delay.when_stuck = std::min(2 * delay.when_stuck, kLongestJobPause);
        context_.stuck_layers[layer] = outcome.error();
        log::warning("cannot move the blocks of layer {}: {}", layer.value, outcome.error().message);
    }

    [[nodiscard]] bool is_mine(const GatewayEpochPointer& serving, const catalog::LayerJob& job) const {
        if (serving->ended || !catalog().layers.contains(job.layer)) return false;
        if (catalog().layers.at(job.layer).work == Layer::Work::encoding) return false;
        // All frozen layers, which have no writer, fall to the same gateway.
        if (all_.lane_of(job.writer).gateway != &gateway_) return false;
        const catalog::Vdi* vdi = catalog().find(job.writer);
        if (job.writer && (vdi == nullptr || vdi->is_snapshot() || vdi->layer != job.layer)) return false;
        const Member* owner = vdi == nullptr ? nullptr : vdi->owner_in(serving->map.record());
        return (owner == nullptr ? serving->map.record().members.front() : *owner).id ==
               context_.cluster.self().id;
    }

    /// Nothing sinks below a layer while it is being filled, since the master does both, one at a time.
    Task<Result<>> carry_out(const GatewayEpochPointer& serving, catalog::LayerJob job) {
        context_.stuck_layers.erase(job.layer);
        const std::shared_ptr<SharedVdi> shared = job.writer ? gateway_.shared(job.writer) : nullptr;
        if (catalog().layers.at(job.layer).work == Layer::Work::none)
            co_return co_await begin(shared, job.layer);

        const std::vector<Layer> chain = catalog().chain(job.layer);
        if (chain.front().work == Layer::Work::thinning) co_return co_await thin(serving, chain.front());
        const bool sinks = chain.front().work == Layer::Work::sinking;
        // What has sunk is empty, so work that was interrupted goes on where it stopped.
        const Selection selection{.skip_empty = sinks};
        const auto indexes =
            co_await list_objects(serving, sinks ? std::span(chain).first(1) : std::span(chain), selection);
        if (!indexes) co_return pass_on(indexes);
        const LayerWriter as{.serving = serving,
                             .writer = shared ? nullptr : std::make_shared<Writer>(serving),
                             .shared = shared};
        const Step move = [&](std::uint32_t index) { return move_and_encode(as, chain, index); };
        Tour tour{.job = job, .work = chain.front().work, .indexes = *indexes, .step = move};
        if (auto done = co_await go_through(serving, tour,
                                            may_sink_in_place(*serving, chain) ? kObjectsSideBySide : 1);
            !done)
            co_return done;
        catalog::Action finish = catalog::FinishWork{.layer = job.layer, .sank = sinks};
        co_return co_await context_.cluster.change(std::move(finish), now() + kPatience);
    }

    Task<Result<>> go_through(const GatewayEpochPointer& serving, Tour& tour, unsigned side_by_side) {
        std::vector<Task<Result<>>> lanes;
        while (lanes.size() < side_by_side) lanes.push_back(take_steps(serving, tour));
        const auto outcome = co_await all_succeed(std::move(lanes));
        co_return outcome ? tour.damaged : outcome;
    }

    Task<Result<>> take_steps(const GatewayEpochPointer& serving, Tour& tour) {
        while (!tour.indexes.empty()) {
            const Instant began = now();
            Task<Result<>> step = tour.step(tour.indexes.front());
            tour.indexes = tour.indexes.subspan(1);
            Result<> done = co_await step;
            // The other objects can still give their space back.
            if (!done && done.error().code == Code::corrupt) tour.damaged = std::exchange(done, {});
            // Clients get at least half of the time.
            if (done) co_await sleep_for(now() - began + Duration(1));
            if (done &&
                (!is_mine(serving, tour.job) || catalog().layers.at(tour.job.layer).work != tour.work))
                done = fail(Code::retry, "the layer has changed meanwhile");
            if (done) continue;
            tour.indexes = {};
            co_return done;
        }
        co_return {};
    }

    Task<Result<>> drop_unread(const GatewayEpochPointer& serving, Layer layer) {
        const Branches branches = branches_of(catalog(), layer.id);
        // Once a later change is committed, no gateway reads through a branch that has gone.
        catalog::Action again = catalog::Thin{.layer = layer.id, .epoch = serving->epoch()};
        if (auto known = co_await context_.cluster.change(std::move(again), now() + kPatience); !known)
            co_return known;
        const Selection selection{.skip_empty = true};
        auto indexes = co_await list_objects(serving, std::span(&layer, 1), selection);
        if (!indexes) co_return pass_on(indexes);
        if (const auto stopped = std::exchange(thinning_stopped_at_, {}); stopped.first == layer.id)
            std::erase_if(*indexes, [&](std::uint32_t index) { return index < stopped.second; });
        Writer writer(serving);
        const Step step = [&](std::uint32_t index) {
            return thin_or_note(serving, writer, layer, branches, index);
        };
        Tour tour{.job = {.layer = layer.id}, .work = layer.work, .indexes = *indexes, .step = step};
        co_return co_await go_through(serving, tour, kObjectsSideBySide);
    }

    Task<Result<>> thin_or_note(GatewayEpochPointer serving, Writer& writer, Layer layer,
                                const Branches& branches, std::uint32_t index) {
        Result<> done = co_await thin_object(gateway_, std::move(serving), writer, layer, branches, index);
        if (!done && !is_lasting(done.error()) &&
            (!thinning_stopped_at_.first || index < thinning_stopped_at_.second))
            thinning_stopped_at_ = {layer.id, index};
        co_return done;
    }

    Task<Result<>> thin(const GatewayEpochPointer& serving, Layer layer) {
        if (catalog().layers.branch_points().contains(layer.id)) {
            // It only saves space, so it need not keep merges waiting until someone helps.
            if (auto done = co_await drop_unread(serving, layer); !done && !is_lasting(done.error()))
                co_return done;
        }
        // Until the outcome is known no other work may begin, since blocks may then sink into the layer.
        catalog::Action finish = catalog::Thin{.layer = layer.id, .epoch = serving->epoch(), .done = true};
        co_return co_await context_.cluster.change(std::move(finish), Instant::max());
    }

    /// One branch point at a time, and only while there is no other work.
    Task<> thin_next(const GatewayEpochPointer& serving) {
        const SharedSet<LayerId>& points = catalog().layers.branch_points();
        const auto next = points.lower_bound(last_thinned_.next());
        if (next == points.end() || catalog().level < kLevel2 || !is_mine(serving, {.layer = next->first})) {
            last_thinned_ = {};
            thin_at_ = now() + kThinEvery;
            co_return;
        }
        last_thinned_ = next->first;
        catalog::Action begin = catalog::Thin{.layer = last_thinned_, .epoch = serving->epoch()};
        (void)co_await context_.cluster.change(std::move(begin), now() + kPatience);
    }

    /// Blocks arrive as copies. Each object is encoded before the next is moved, so the move takes little
    /// room.
    Task<Result<>> move_and_encode(LayerWriter as, std::span<const Layer> chain, std::uint32_t index) {
        const bool sinks = chain.front().work == Layer::Work::sinking;
        const Layer& target = chain[sinks ? 1 : 0];
        if (sinks && chain.front().scheme.code && target.scheme.code &&
            !can_encode(*as.serving, target, index)) {
            lacks_zones_ = true;
            co_return fail(Code::retry, "too few zones are present for the code {}",
                           to_string(target.scheme.code));
        }
        const Client client{.takes_over = false, .deadline = now() + kPatience};
        const SharedVdi::Attempt attempt = [&](const Access& access) {
            as.serving = access.serving;
            as.writer = access.writer;
            return move_as_owner(access, chain.front().id, index);
        };
        Task<Result<>> move = as.shared ? as.shared->rearrange(client, index, attempt)
                                        : move_object(as.serving, *as.writer, chain, index);
        Result<> outcome = co_await move;
        // It stays listed until its fragments are gone.
        if (outcome && sinks) outcome = co_await recode(as, chain.front(), index, coding::Heat::cold);
        if (!outcome) co_return outcome;
        outcome = co_await recode(as, target, index, coding::Heat::cold);
        // The rest of a merge makes the room, and the encoder comes back to this object.
        const bool makes_room = sinks && chain.front().scheme.fragments == target.scheme.fragments;
        co_return !outcome && outcome.error().code == Code::full && makes_room ? Result<>() : outcome;
    }

    static Task<Result<>> move_as_owner(const Access& access, LayerId layer, std::uint32_t index) {
        if (!access.writer || access.chain->layers().front().id != layer || !access.chain->is_sinking())
            co_return fail(Code::retry, "the layer has changed meanwhile");
        co_return co_await move_object(access.serving, *access.writer, access.chain->layers(), index);
    }

    Task<Result<>> begin(const std::shared_ptr<SharedVdi>& shared, LayerId layer) {
        const Ownership::ActionMaker sink = [layer](const catalog::Claim& claim) {
            return catalog::BeginSinking{.layer = layer, .claim = claim};
        };
        if (!shared) co_return co_await context_.cluster.change(sink(catalog::Claim()), now() + kPatience);
        const Client client{.takes_over = false, .deadline = now() + kJobPause};
        co_return co_await shared->ownership().change_at_rest(client, sink);
    }

    const Gateways& all_;
    Gateway& gateway_;
    Context& context_;
    struct Delay {
        Instant until;
        Duration when_stuck = kStuckRetryPause;
    };
    /// Chores that have failed, and when to try them again.
    std::map<LayerId, Delay> put_off_;
    /// That is why the job at hand has failed.
    bool lacks_zones_ = false;
    Instant thin_at_ = now() + kThinEvery;
    LayerId last_thinned_;
    /// A layer and an index, from which the next try goes on: its branches may change faster than it is read.
    std::pair<LayerId, std::uint32_t> thinning_stopped_at_;
};

}  // namespace

Task<> keep_house(const Gateways& all, Gateway& gateway) {
    Housekeeper housekeeper(all, gateway);
    co_await housekeeper.run();
}

}  // namespace sheepfold::volume
