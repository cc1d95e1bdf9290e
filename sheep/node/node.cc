#include "node/node.h"

#include "base/log.h"
#include "control/membership/timing.h"
#include "net/server.h"
#include "node/copies_report.h"
#include "node/router.h"
#include "node/stores.h"
#include "volume/housekeeper.h"

namespace sheepfold {
namespace {

/// The parts of a node that has its identity.
class Parts final : public net::Handler {
public:
    Parts(const Platform& platform, const NodeConfig& config, const Member& self, membership::Stored stored,
          Stores& stores, net::Budget& budget)
        : control_peers_(platform.network, self.id, *this),
          probe_peers_(platform.network, self.id, *this),
          admin_peers_(platform.network, self.id, *this),
          membership_(self, {.level = config.level, .version = config.version}, std::move(stored),
                      {.table = platform.epochs,
                       .peers = control_peers_,
                       .probe_peers = probe_peers_,
                       .group = platform.group,
                       .disk = stores}),
          replica_(membership_, platform.network,
                   [&stores](Charter charter) { return stores.store_for(charter); }),
          gateway_(membership_, platform.network, replica_),
          context_{.membership = membership_,
                   .gateway = gateway_,
                   .replica = replica_,
                   .peers = admin_peers_,
                   .random = platform.random,
                   .buckets = config.buckets},
          own_router_(make_router(context_)),
          server_(self.id, [this] { return make_router(context_); }, budget, config.collie_seats) {}

    void start(Listener& listener) {
        spawn(server_.serve(listener));
        spawn(context_.watch_links());
        spawn(volume::keep_house(gateway_));
        spawn(report_on_copies(membership_, replica_));
        spawn(drain_for_shutdown());
    }

    membership::Service& membership() { return membership_; }
    volume::Gateway& gateway() { return gateway_; }

    Task<wire::Reply> handle(wire::Method method, wire::Message request) override {
        return own_router_->handle(method, std::move(request));
    }

private:
    Task<> drain_for_shutdown() {
        while (!membership_.view().draining) co_await gateway_.context().changed.wait();
        co_await gateway_.drained();
        membership_.act(&membership::Membership::drained);
    }

    net::Peers control_peers_;
    net::Peers probe_peers_;
    net::Peers admin_peers_;
    membership::Service membership_;
    replica::Replica replica_;
    volume::Gateway gateway_;
    api::Context context_;
    std::unique_ptr<net::Handler> own_router_;
    net::Server server_;
};

class WiredNode final : public Node {
public:
    WiredNode(Platform platform, NodeConfig config) : platform_(platform), config_(std::move(config)) {}

    Task<Result<>> start() override {
        auto stored = co_await membership::load(platform_.epochs);
        if (!stored) co_return pass_on(stored);
        const Member self{.id = stored->node ? stored->node : NodeId(platform_.random.uuid()),
                          .incarnation = stored->incarnation.next(),
                          .start = StartId(platform_.random.next() | 1U),
                          .address = config_.address,
                          .zone = config_.zone,
                          .weight = config_.gateway ? 0 : config_.capacity};
        if (auto allowed = check_role(self, stored->log); !allowed) co_return allowed;
        Batch identity{membership::identity_row(self.id, self.incarnation, stored->level)};
        if (auto written = co_await platform_.epochs.write(std::move(identity)); !written) co_return written;

        stores_.emplace(
            platform_, config_,
            store::Store::Options{.owner = self.id,
                                  .capacity_bytes = config_.capacity,
                                  .secret = platform_.random.next(),
                                  .may_create = !has_stored(self.id, stored->log),
                                  .cached_pages = config_.cached_pages,
                                  .on_failure = [this](const Error& cause) { on_store_failure(cause); }});
        if (auto opened = co_await stores_->open(); !opened) co_return opened;
        parts_.emplace(platform_, config_, self, std::move(*stored), *stores_, budget_);
        parts_->start(platform_.listener);
        co_return co_await parts_->membership().start();
    }

    volume::Volumes& volumes() override { return parts_->gateway(); }
    net::Handler& admin() override { return *parts_; }
    net::Budget& budget() override { return budget_; }
    void leave() override { parts_->membership().act(&membership::Membership::leave); }
    Task<Result<>> stopped() override {
        auto outcome = co_await parts_->membership().stopped();
        if (!outcome) co_return outcome;
        spawn(close_stores());
        if (co_await closing_.drained_by(now() + membership::kDiskHungAfter)) co_return closed_;
        log::warning("the disk does not answer, so the next start will be as after a crash");
        co_return {};
    }

private:
    Task<> close_stores() {
        const Gate::Pass pass(closing_);
        closed_ = co_await stores_->close();
    }

    static bool has_stored(NodeId node, const membership::EpochLog& log) {
        for (Epoch epoch = log.epoch(); epoch; epoch = Epoch(epoch.value - 1)) {
            const Member* run = log.at(epoch)->member(node);
            if (run != nullptr && run->weight > 0) return true;
        }
        return false;
    }

    /// Without its store, it would tell peering that it never had what it holds.
    [[nodiscard]] Result<> check_role(const Member& self, const membership::EpochLog& log) const {
        if (!config_.gateway || !has_stored(self.id, log)) return {};
        return fail(Code::failed,
                    "this store has held data, so it cannot become a gateway. Retire it with "
                    "'collie node drain', and start the gateway on an empty directory");
    }

    void on_store_failure(const Error& cause) {
        if (parts_)
            parts_->membership().abort(
                {Code::failed, "leaving the cluster, since the store has failed: " + cause.message});
    }

    Platform platform_;
    NodeConfig config_;
    net::Budget budget_;
    Gate closing_;
    Result<> closed_;
    std::optional<Stores> stores_;
    std::optional<Parts> parts_;
};

}  // namespace

std::unique_ptr<Node> make_node(Platform platform, NodeConfig config) {
    return std::make_unique<WiredNode>(platform, std::move(config));
}

}  // namespace sheepfold
