#include "node/node.h"

#include "api/appointments.h"
#include "api/encoding.h"
#include "api/keys.h"
#include "api/restores.h"
#include "api/schedules.h"
#include "base/log.h"
#include "control/membership/mirror.h"
#include "control/membership/timing.h"
#include "net/server.h"
#include "node/router.h"
#include "volume/encoder.h"
#include "volume/housekeeper.h"

namespace sheepfold {
namespace {

/// Of the cache. The disks have the rest.
constexpr std::uint64_t kGatewayShare = 4;

/// What one data thread has. It is made before the thread is given any work.
struct Lane {
    Lane(membership::Service& membership, Thread& own, Network& network, bool first,
         std::uint64_t memory_bytes)
        : thread(own),
          cluster(membership, own),
          storage(cluster, network, first),
          gateway(cluster, network, storage, memory_bytes) {}

    Thread& thread;
    membership::Mirror cluster;
    disks::ShardRouter storage;
    volume::Gateway gateway;
    net::Budget budget;
};

/// The parts of a node that has its identity and its disks.
class Parts final : public net::Handler {
public:
    Parts(const Platform& platform, const NodeConfig& config, const Member& self, membership::Stored stored,
          disks::DiskSet& disks, const std::vector<Thread*>& threads, net::Budget& budget)
        : control_peers_(platform.network, self.id, *this),
          probe_peers_(platform.network, self.id, *this),
          bulk_peers_(platform.network, self.id, *this),
          admin_peers_(platform.network, self.id, *this),
          membership_(self,
                      {.level = config.level,
                       .version = config.version,
                       .needs_level_2 = disks.has_own_disks(),
                       .host_name = config.host_name,
                       .zone_name = config.zone_name,
                       .nvme_portal = config.nvme_portal},
                      std::move(stored),
                      {.table = platform.epochs,
                       .peers = control_peers_,
                       .probe_peers = probe_peers_,
                       .bulk_peers = bulk_peers_,
                       .group = platform.group}),
          lanes_(make_lanes(threads, platform.network, config.cache_bytes)),
          assigner_(membership_, disks, routers(), config.memory_capacity),
          disk_monitor_(membership_, disks, assigner_),
          context_{.membership = membership_,
                   .gateways = gateways_,
                   .disks = disks,
                   .assigner = assigner_,
                   .disk_monitor = disk_monitor_,
                   .peers = admin_peers_,
                   .random = platform.random,
                   .buckets = config.buckets,
                   .keys = platform.keys},
          server_(self.id, stations(), budget, config.collie_seats) {
        for (Lane& lane : lanes_)
            gateways_.add({.thread = &lane.thread, .gateway = &lane.gateway, .budget = &lane.budget});
        own_router_ = stations().front().make_handler({});
        if (api::Keys* keys = platform.keys) {
            keys->follow(*membership_.view().catalog);
            membership_.subscribe([this, keys] { keys->follow(*membership_.view().catalog); });
        }
    }

    Task<Result<>> start(Listener& listener) {
        for (Lane& lane : lanes_) {
            lane.thread.post([this, &lane] {
                spawn(lane.storage.watch_links());
                spawn(lane.gateway.watch_links());
                spawn(volume::keep_house(gateways_, lane.gateway));
                spawn(volume::encode_due_objects(gateways_, lane.gateway));
            });
        }
        spawn(server_.serve(listener));
        spawn(context_.watch_links());
        spawn(api::discard_abandoned_restores(context_));
        spawn(api::keep_appointments(context_));
        spawn(api::announce_due_objects(context_));
        spawn(api::keep_schedules(context_));
        spawn(assigner_.run());
        spawn(drain_for_shutdown());
        disk_monitor_.start();
        return membership_.start();
    }

    api::Context& context() { return context_; }

    Task<wire::Reply> handle(wire::Method method, wire::Message request) override {
        return own_router_->handle(method, std::move(request));
    }

private:
    std::deque<Lane> make_lanes(const std::vector<Thread*>& threads, Network& network,
                                std::optional<std::uint64_t> cache_bytes) {
        const std::uint64_t memory_bytes =
            cache_bytes ? *cache_bytes / kGatewayShare / threads.size() : volume::kDefaultMemoryBytes;
        std::deque<Lane> lanes;
        for (Thread* thread : threads)
            lanes.emplace_back(membership_, *thread, network, lanes.empty(), memory_bytes);
        return lanes;
    }

    std::vector<disks::ShardAssigner::Lane> routers() {
        std::vector<disks::ShardAssigner::Lane> all;
        all.reserve(lanes_.size());
        for (Lane& lane : lanes_) all.push_back({.thread = &lane.thread, .router = &lane.storage});
        return all;
    }

    std::vector<net::Server::Station> stations() {
        Lane& first = lanes_.front();
        std::vector<net::Server::Station> all{{&Thread::current(), [this, &first](const net::Origin& origin) {
                                                   return make_control_router(context_, first.thread,
                                                                              first.storage, origin);
                                               }}};
        for (Lane& lane : lanes_)
            all.push_back({&lane.thread, [this, &lane](const net::Origin&) {
                               return make_data_router(lane.storage, gateways_);
                           }});
        return all;
    }

    Task<> drain_for_shutdown() {
        while (!membership_.view().draining) co_await membership_.view_changed().wait();
        for (Lane& lane : lanes_) co_await run_on(lane.thread, [&lane] { return lane.gateway.drained(); });
        membership_.act(&membership::Membership::drained);
    }

    net::Peers control_peers_;
    net::Peers probe_peers_;
    net::Peers bulk_peers_;
    net::Peers admin_peers_;
    membership::Service membership_;
    std::deque<Lane> lanes_;
    volume::Gateways gateways_{membership_, membership_.view_changed()};
    disks::ShardAssigner assigner_;
    disks::DiskMonitor disk_monitor_;
    api::Context context_;
    net::Server server_;
    std::unique_ptr<net::Handler> own_router_;
};

class WiredNode final : public Node {
public:
    WiredNode(Platform platform, NodeConfig config)
        : platform_(std::move(platform)), config_(std::move(config)) {}

    Task<Result<>> start() override {
        auto stored = co_await membership::load(platform_.epochs);
        if (!stored) co_return pass_on(stored);
        Member self{.id = stored->node ? stored->node : NodeId(platform_.random.uuid()),
                    .incarnation = stored->incarnation.next(),
                    .start = StartId(platform_.random.next() | 1U),
                    .address = config_.address,
                    .zone = config_.zone};
        if (auto allowed = check_role(self, stored->log); !allowed) co_return allowed;
        make_disk_set(self.id, stored->log);
        const auto count = co_await disks_->examine(config_.disks);
        if (!count) co_return pass_on(count);
        const auto threads = start_threads(*count);
        if (!threads) co_return pass_on(threads);

        Batch identity{membership::identity_row(self.id, self.incarnation, stored->level)};
        if (auto written = co_await platform_.epochs.write(std::move(identity)); !written) co_return written;
        if (auto opened = co_await disks_->open(*threads); !opened) co_return opened;
        disks_->describe(self);
        parts_.emplace(platform_, config_, self, std::move(*stored), *disks_, *threads, budget_);
        co_return co_await parts_->start(platform_.listener);
    }

    volume::Volumes& volumes() override { return management().gateways; }
    api::Context& management() override { return parts_->context(); }
    net::Budget& budget() override { return budget_; }
    void leave() override { management().membership.act(&membership::Membership::leave); }
    Task<Result<>> stopped() override {
        auto outcome = co_await management().membership.stopped();
        if (!outcome) co_return outcome;
        const auto closed = co_await finish_by(now() + membership::kDiskHungAfter, disks_->close());
        if (closed) co_return *closed;
        log::warning("a disk does not answer, so its next start will be as after a crash");
        co_return {};
    }

private:
    void make_disk_set(NodeId node, const membership::EpochLog& log) {
        std::optional<std::uint64_t> cache_bytes = config_.cache_bytes;
        if (cache_bytes) *cache_bytes -= *cache_bytes / kGatewayShare;
        disks_.emplace(
            disks::DiskSet::Ports{
                .folders = platform_.folders, .table = platform_.epochs, .random = platform_.random},
            disks::DiskSet::Config{
                .node = node,
                .directory = config_.directory,
                .directory_capacity = config_.gateway ? std::nullopt : std::optional(config_.capacity),
                .has_stored = has_stored(node, log),
                .epoch = log.epoch(),
                .cache_bytes = cache_bytes});
    }

    [[nodiscard]] Result<std::vector<Thread*>> start_threads(std::size_t disks) const {
        const std::size_t count =
            config_.threads != 0 ? config_.threads : std::clamp<std::size_t>(disks, 1, config_.cores);
        std::vector<Thread*> threads;
        while (threads.size() < count) {
            const auto thread = platform_.start_thread();
            if (!thread) return pass_on(thread);
            threads.push_back(*thread);
        }
        return threads;
    }

    static bool has_stored(NodeId node, const membership::EpochLog& log) {
        for (Epoch epoch = log.epoch(); epoch; epoch = Epoch(epoch.value - 1)) {
            const Member* run = log.at(epoch)->member(node);
            if (run != nullptr && run->weight > 0) return true;
        }
        return false;
    }

    [[nodiscard]] Result<> check_role(const Member& self, const membership::EpochLog& log) const {
        if (!config_.disks.empty() && !log.empty() && log.latest().level < kLevel2)
            return fail(Code::failed, "--disk: {}", catalog::needs_level(kLevel2).error().message);
        // Without its store, it would tell peering that it never had what it holds.
        if (!config_.gateway || !has_stored(self.id, log)) return {};
        return fail(Code::failed,
                    "this store has held data, so it cannot become a gateway. Retire it with "
                    "'collie node drain', and start the gateway on an empty directory");
    }

    Platform platform_;
    NodeConfig config_;
    net::Budget budget_;
    std::optional<disks::DiskSet> disks_;
    std::optional<Parts> parts_;
};

}  // namespace

std::unique_ptr<Node> make_node(Platform platform, NodeConfig config) {
    return std::make_unique<WiredNode>(std::move(platform), std::move(config));
}

}  // namespace sheepfold
