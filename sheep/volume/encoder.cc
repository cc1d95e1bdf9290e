#include "volume/encoder.h"

#include "base/log.h"
#include "volume/recoding.h"

namespace sheepfold::volume {
namespace {

/// Then the next layer has its turn, and a merge that waits for this one.
constexpr Duration kTurnOfALayer = 5s;
constexpr Duration kEncoderPatience = 5s;
constexpr Duration kStuckLayerPause = 10s;
/// While the gateway has clients, the encoder rests so many times as long as it works.
constexpr unsigned kEncoderRestFactor = 15;
constexpr Duration kLongestEncoderRest = 2s;
constexpr Duration kQuietAfter = 500ms;

class ObjectEncoder {
public:
    ObjectEncoder(const Gateways& all, Gateway& gateway)
        : all_(all), gateway_(gateway), context_(gateway.context()), due_(context_.due) {}

    Task<> run() {
        while (true) {
            const GatewayEpochPointer serving = context_.serving;
            // A trouble that has not come again is over.
            std::erase_if(due_.stuck,
                          [](const auto& entry) { return now() > entry.second.until + kStuckLayerPause; });
            if (const LayerId left = serving ? find_left_over(*serving) : LayerId()) {
                co_await release(*serving, left);
            } else if (serving && !due_.objects.empty()) {
                co_await take_next_layer(serving);
            } else {
                co_await context_.changed.wait_until(due_.stuck.empty() ? Instant::max()
                                                                        : now() + kStuckLayerPause);
            }
        }
    }

private:
    [[nodiscard]] const catalog::Catalog& catalog() const { return *context_.cluster.view().catalog; }

    [[nodiscard]] bool has_frozen_layers(const GatewayEpoch& serving) const {
        return all_.lane_of(VdiId()).gateway == &gateway_ &&
               serving.map.record().members.front().id == context_.cluster.self().id;
    }

    /// By an earlier master, or by a change whose outcome came late.
    [[nodiscard]] LayerId find_left_over(const GatewayEpoch& serving) const {
        if (!has_frozen_layers(serving)) return {};
        for (const auto& [layer, unused] : catalog().layers.with_work()) {
            if (catalog().layers.at(layer).work == catalog::Layer::Work::encoding) return layer;
        }
        return {};
    }

    Task<> release(const GatewayEpoch& serving, LayerId layer) {
        catalog::Action end = catalog::Encode{.layer = layer, .epoch = serving.epoch(), .done = true};
        const auto done = co_await context_.cluster.change(std::move(end), Instant::max());
        if (!done) co_await context_.changed.wait_for(kQuietAfter);
    }

    Task<> take_next_layer(GatewayEpochPointer serving) {
        const auto next = due_.objects.lower_bound({last_layer_.next(), 0});
        const LayerId id = last_layer_ =
            (next == due_.objects.end() ? due_.objects.begin() : next)->first.first;
        const auto stuck = due_.stuck.find(id);
        if (stuck != due_.stuck.end() && now() < stuck->second.until) co_return due_.forget(id);
        const auto as = co_await become_writer(serving, id);
        if (!as || !catalog().layers.contains(id)) co_return due_.forget(id);
        const catalog::Layer layer = catalog().layers.at(id);
        const Result<> outcome = co_await go_through(*as, layer);
        if (outcome) {
            due_.stuck.erase(id);
            co_return;
        }
        due_.forget(id);
        if (outcome.error().code != Code::full) co_return;
        if (!due_.stuck.contains(id))
            log::warning("cannot encode layer {}: {}", id.value, outcome.error().message);
        due_.stuck[id] = {.cause = outcome.error(), .until = now() + kStuckLayerPause};
    }

    Task<std::optional<LayerWriter>> become_writer(GatewayEpochPointer serving, LayerId id) {
        const catalog::LayerTree& layers = catalog().layers;
        if (!layers.contains(id) || layers.with_work().contains(id) || layers.is_busy(layers.at(id)) ||
            context_.moving_layers.contains(id))
            co_return std::nullopt;
        const VdiId vdi = catalog().writer_of(id);
        if (!vdi) {
            if (!has_frozen_layers(*serving)) co_return std::nullopt;
            catalog::Action begin = catalog::Encode{.layer = id, .epoch = serving->epoch()};
            const auto begun = co_await context_.cluster.change(std::move(begin), now() + kEncoderPatience);
            if (!begun) co_return std::nullopt;
            co_return LayerWriter{.serving = serving, .writer = std::make_shared<Writer>(serving)};
        }
        if (all_.lane_of(vdi).gateway != &gateway_) co_return std::nullopt;
        const std::shared_ptr<SharedVdi> shared = gateway_.shared(vdi);
        const Client client{.takes_over = false, .deadline = now() + kQuietAfter};
        const auto access = co_await shared->ownership().admit(client);
        if (!access || !(*access)->writer || (*access)->chain->is_sinking() ||
            (*access)->chain->layers().front().id != id)
            co_return std::nullopt;
        co_return LayerWriter{.serving = (*access)->serving, .writer = (*access)->writer, .shared = shared};
    }

    Task<Result<>> go_through(const LayerWriter& as, catalog::Layer layer) {
        Result<> outcome;
        for (const Instant deadline = now() + kTurnOfALayer; now() < deadline;) {
            const auto next = due_.objects.lower_bound({layer.id, 0});
            if (next == due_.objects.end() || next->first.first != layer.id) break;
            const std::uint32_t index = next->first.second;
            const coding::Heat heat = next->second;
            const Instant began = now();
            const Result<> done = co_await recode(as, layer, index, heat);
            due_.objects.erase({layer.id, index});
            if (!done && done.error().code != Code::full) co_return done;
            // A later object may have been trimmed, and make the room.
            if (!done) outcome = done;
            co_await sleep_for(rest_after(now() - began));
        }
        co_return outcome;
    }

    /// The clients of other gateways get at least half of the time.
    [[nodiscard]] Duration rest_after(Duration work) const {
        const bool has_clients = context_.last_request_at > now() - kQuietAfter;
        unsigned factor = has_clients ? kEncoderRestFactor : 1;
        if (now() < due_.urged_until) factor = has_clients ? 1 : 0;
        return std::min(work * factor, kLongestEncoderRest) + Duration(1);
    }

    const Gateways& all_;
    Gateway& gateway_;
    Context& context_;
    DueObjects& due_;
    LayerId last_layer_;
};

}  // namespace

Task<> encode_due_objects(const Gateways& all, Gateway& gateway) {
    ObjectEncoder encoder(all, gateway);
    co_await encoder.run();
}

}  // namespace sheepfold::volume
