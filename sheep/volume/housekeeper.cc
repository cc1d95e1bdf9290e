#include "volume/housekeeper.h"

#include "base/log.h"
#include "control/catalog/layers.h"
#include "volume/moving.h"

namespace sheepfold::volume {
namespace {

using catalog::Layer;

constexpr Duration kJobPause = 200ms;
constexpr Duration kStuckRetryPause = 10s;
constexpr Duration kLongestJobPause = 10min;
constexpr Duration kPatience = 5s;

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
                note(*serving, job->layer, co_await carry_out(serving, *job));
                continue;
            }
            while (serving == context_.serving && seen == context_.cluster.view().catalog &&
                   now() < wake_at) {
                co_await context_.changed.wait_until(wake_at);
            }
        }
    }

private:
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
        const bool lasting = is_lasting(outcome.error());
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
        const bool sinks = chain.front().work == Layer::Work::sinking;
        const auto indexes =
            co_await list_objects(serving, sinks ? std::span(chain).first(1) : std::span(chain));
        if (!indexes) co_return pass_on(indexes);
        Writer writer(serving);
        Result<> damaged;
        for (const std::uint32_t index : *indexes) {
            const Instant began = now();
            const Client client{.takes_over = false, .deadline = began + kPatience};
            const SharedVdi::Attempt attempt = [&](const Access& access) {
                return move_as_owner(access, job.layer, index);
            };
            auto step = shared ? shared->rearrange(client, index, attempt)
                               : move_object(serving, writer, chain, index);
            if (auto done = co_await step; !done) {
                // The other objects can still give their space back.
                if (done.error().code != Code::corrupt) co_return done;
                damaged = done;
            }
            // Clients get at least half of the time.
            co_await sleep_for(now() - began + Duration(1));
            if (!is_mine(serving, job) || catalog().layers.at(job.layer).work != chain.front().work)
                co_return fail(Code::retry, "the layer has changed meanwhile");
        }
        if (!damaged) co_return damaged;
        catalog::Action finish = catalog::FinishWork{.layer = job.layer, .sank = sinks};
        co_return co_await context_.cluster.change(std::move(finish), now() + kPatience);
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
};

}  // namespace

Task<> keep_house(const Gateways& all, Gateway& gateway) {
    Housekeeper housekeeper(all, gateway);
    co_await housekeeper.run();
}

}  // namespace sheepfold::volume
