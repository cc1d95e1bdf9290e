#include "storage/disks/disk.h"

#include "control/membership/stall_meter.h"
#include "storage/disks/disk_watch.h"

namespace sheepfold::disks {
namespace {

using membership::kTick;

/// So that a disk which dies while it is idle is missed.
constexpr Duration kIdleProbeInterval = 10s;

Task<wire::Reply> refuse(Error error) {
    co_return std::unexpected(std::move(error));
}

}  // namespace

struct Disk::Parts {
    Parts(std::unique_ptr<DiskFiles> opened, store::Store::Options options)
        : files(std::move(opened)),
          on_failure(options.on_failure),
          store({index, journal, data, checksums}, std::move(options)) {}

    std::unique_ptr<DiskFiles> files;
    DiskWatch watch;
    WatchedTable index{files->index(), watch};
    WatchedFile journal{files->journal(), watch};
    WatchedFile data{files->data(), watch};
    WatchedFile checksums{files->checksums(), watch};
    std::function<void(const Error&)> on_failure;
    store::Store store;
    /// Made with the first assignment, since the disks are opened before the node knows its cluster.
    std::unique_ptr<replica::Replica> replica;
    membership::StallMeter stalls;
    Instant next_probe = Instant::min();
    Instant last_probe = now();
};

Disk::Disk(Thread& owner, std::uint16_t disk_number, bool may_be_absent)
    : thread(owner), number(disk_number), may_be_absent_(may_be_absent) {}

Disk::~Disk() = default;

replica::Replica* Disk::replica() const {
    return parts_ ? parts_->replica.get() : nullptr;
}

Task<Result<>> Disk::open(std::unique_ptr<DiskFiles> files, store::Store::Options options) {
    const Gate::Pass pass(work_);
    // It took too long to find its files.
    if (releasing_) {
        co_await files->close();
        co_return out_of_service();
    }
    options.on_failure = [this, tell = std::move(options.on_failure)](const Error& cause) {
        tell(cause);
        // Not from within the store.
        if (may_be_absent_) thread.post([this] { suspend(); });
    };
    parts_ = std::make_unique<Parts>(std::move(files), std::move(options));
    if (auto opened = co_await parts_->store.open(); !opened) co_return opened;
    suspended_ = releasing_;
    spawn(watch());
    co_return {};
}

Task<Result<>> Disk::close() {
    if (suspended_) co_return {};
    auto closed = co_await guard(parts_->store.close());
    // Its next opening is then as after a crash.
    co_return may_be_absent_ ? Result<>() : std::move(closed);
}

void Disk::suspend() {
    suspended_ = true;
    if (replica() != nullptr) replica()->suspend();
    for (Request& request : requests_) {
        request.cut_off = true;
        request.changed.notify_all();
    }
}

Task<> Disk::release() {
    suspend();
    if (std::exchange(releasing_, true) || !parts_) co_return;
    co_await parts_->store.abandon();
    while (!work_.empty() || (replica() != nullptr && !replica()->is_idle())) co_await sleep_for(kTick);
    // An opening that was under way may have started the store's tasks since.
    co_await parts_->store.abandon();
    // The requests of the directory are not counted. It has no shard by now, so none of them reads a file.
    if (!may_be_absent_) co_return;
    const std::unique_ptr<Parts> parts = std::move(parts_);
    co_await parts->files->close();
}

health::Space Disk::space() const {
    const store::Store& store = parts_->store;
    return {.size = store.capacity_bytes(),
            .usable = store.usable_bytes(),
            .used = store.used_bytes(),
            .room = store.room() * kBlockBytes};
}

Task<Result<Contents>> Disk::contents(bool sync) {
    if (suspended_) co_return out_of_service();
    if (sync) {
        if (auto synced = co_await guard(parts_->store.sync()); !synced) co_return pass_on(synced);
    }
    co_return Contents{.shards = parts_->store.table().shards(),
                       .space = space(),
                       .position = parts_->store.checkpointed_position()};
}

void Disk::assign(membership::Cluster& cluster, net::Peers& peers,
                  std::shared_ptr<const replica::Assignment> assignment) {
    if (suspended_) return;
    if (replica() == nullptr)
        parts_->replica =
            std::make_unique<replica::Replica>(cluster, peers, parts_->store, number, counters_);
    replica()->assign(std::move(assignment));
}

void Disk::set_cache_bytes(std::uint64_t bytes) {
    if (parts_) parts_->store.set_cache_bytes(bytes);
}

void Disk::on_view() {
    if (replica() != nullptr) replica()->on_view();
}

Task<wire::Reply> Disk::handle(wire::Method method, wire::Message request) {
    if (!serves()) return refuse(out_of_service().error());
    Task<wire::Reply> work = replica()->handle(method, std::move(request));
    return may_be_absent_ ? guard(std::move(work)) : std::move(work);
}

std::uint64_t Disk::position() const {
    return suspended_ ? 0 : parts_->store.checkpointed_position();
}

Disk::Status Disk::status(bool with_backlog) {
    Status status{.counters = counters_};
    if (!parts_ || releasing_) return status;
    status.space = space();
    status.scrub = parts_->store.scrub_place();
    if (with_backlog && serves()) status.backlog = replica()->backlog();
    status.stall = parts_->stalls.read(now());
    status.longest_wait = now() - parts_->watch.busy_since().value_or(now());
    return status;
}

Task<> Disk::watch() {
    const Gate::Pass pass(work_);
    for (Instant last_tick = now(); !releasing_; co_await sleep_for(kTick)) {
        // Time in which this thread did not run is not held against the disk.
        const Duration step = std::min(now() - std::exchange(last_tick, now()), 2 * kTick);
        if (parts_->watch.has_stood_still()) parts_->stalls.add(now(), step);
        const bool is_due = probing_ || (may_be_absent_ && now() - parts_->last_probe >= kIdleProbeInterval);
        if (is_due && now() >= parts_->next_probe) spawn(probe());
    }
}

/// A read and a durable write that change nothing.
Task<> Disk::probe() {
    const Gate::Pass pass(work_);
    const Instant began = parts_->last_probe = now();
    parts_->next_probe = Instant::max();
    Buffer block(kBlockBytes);
    // Only its time matters. A block that cannot be read is the store's to find.
    (void)co_await parts_->journal.read(0, block.bytes());
    Batch nothing;
    const Result<> written = co_await parts_->index.write(std::move(nothing));
    if (!written) co_return parts_->on_failure(written.error());
    parts_->next_probe = now() - began > kTick ? now() : now() + membership::kProbeInterval;
}

}  // namespace sheepfold::disks
