#include "volume/ownership.h"

#include "control/catalog/codec.h"
#include "peering.pb.h"
#include "proto/convert.h"

namespace sheepfold::volume {
namespace {

/// Two gateways that both have clients thus spend their time on I/O rather than on handovers.
constexpr Duration kMinOwnershipTime = 20ms;
constexpr Duration kDrainTime = 3s;
constexpr Duration kHandOverPause = 10ms;
/// A write that takes no longer, although it lacked a lease, is no later than a hand-over would make it.
constexpr Duration kBriefWait = 500ms;
constexpr Duration kLeaseLook = 100ms;
/// How long parked writes have to end before a hand-over cuts off their clients.
constexpr Duration kParkedGrace = 1500ms;
constexpr Duration kLongestDebt = 1h;

std::unexpected<Error> overtaken() {
    return fail(Code::closed, "another node has had the VDI while a write was held up");
}

}  // namespace

const AccessPointer& Ownership::current() {
    if (serving_ != context_.serving || catalog_.lock() != context_.cluster.view().catalog) refresh();
    return access_;
}

void Ownership::refresh() {
    const std::shared_ptr<const catalog::Catalog>& catalog = context_.cluster.view().catalog;
    serving_ = context_.serving;
    catalog_ = catalog;
    const AccessPointer old = std::exchange(access_, nullptr);
    const catalog::Vdi* vdi = catalog->find(vdi_);
    controls_ = vdi == nullptr ? nullptr : vdi->own_controls;
    if (!serving_ || vdi == nullptr) return;
    if (!vdi->is_snapshot() && vdi->owner != catalog::Owner::of(context_.cluster.self())) return;

    Access access{.serving = serving_,
                  .claim = {.vdi = vdi_, .generation = vdi->generation, .epoch = serving_->epoch()},
                  .size = vdi->size};
    std::vector<catalog::Layer> layers = catalog->chain(vdi->layer);
    const bool same_generation = old && old->claim == access.claim;
    const bool same_layers = old && old->chain->layers() == layers;
    if (same_generation && same_layers && old->size == access.size) {
        access_ = old;
        return;
    }
    access.chain = same_layers ? old->chain : std::make_shared<Chain>(std::move(layers), !vdi->is_snapshot());
    if (!vdi->is_snapshot())
        access.writer = same_generation ? old->writer : std::make_shared<Writer>(serving_);
    access_ = std::make_shared<Access>(std::move(access));
}

OwnerGeneration Ownership::generation() const {
    const catalog::Vdi* vdi = context_.cluster.view().catalog->find(vdi_);
    return vdi == nullptr ? OwnerGeneration() : vdi->generation;
}

void Ownership::park(Holdup& write, const Access& access) {
    write.generation = access.claim.generation;
    write.other_owner.reset();
    if (!write.parked) write.parked.emplace(parked_);
}

Result<> Ownership::park(Holdup& write, const Volume::Mark& mark) {
    if (handed_over_at_ >= mark.time) return overtaken();
    write.since = mark.time;
    write.generation = mark.generation;
    write.parked.emplace(parked_);
    return {};
}

Result<> Ownership::park_if_late(Holdup& write, OwnerGeneration on_arrival) {
    if (write.parked || now() - write.arrived <= kBriefWait) return {};
    return park(write, {.time = write.arrived, .generation = on_arrival});
}

void Ownership::watch_lease(Holdup& write) {
    if (!write.generation && !context_.cluster.has_lease()) {
        write.generation = generation();
        write.since = std::max(write.arrived, now() - kLeaseLook);
    }
    if (write.generation && !write.parked && now() - write.arrived > kBriefWait)
        write.parked.emplace(parked_);
}

/// For a parked write. Code::retry if that cannot be told yet.
Task<Result<>> Ownership::check_not_overtaken(Holdup& write) {
    // An earlier try may be in the snapshots already, and the rollback has undone it.
    if (rolled_back_at_ > write.arrived)
        co_return fail(Code::closed, "the VDI has been rolled back while a write was held up");
    const membership::Cluster& cluster = context_.cluster;
    const catalog::Vdi* vdi = cluster.view().catalog->find(vdi_);
    const bool ours = vdi != nullptr && vdi->owner == catalog::Owner::of(cluster.self());
    if (vdi == nullptr || (ours && !write.other_owner)) co_return {};
    const OwnerGeneration asked_in = vdi->generation;
    if (asked_in != (ours ? write.generation->next() : *write.generation)) co_return overtaken();
    if (!cluster.has_lease()) co_return {};
    const GatewayEpochPointer serving = context_.serving;
    const EpochRecord& record = serving->map.record();
    if (ours && !record.includes(*write.other_owner)) co_return overtaken();
    const Member* owner = ours ? record.member(write.other_owner->id) : vdi->owner_in(record);
    if (owner == nullptr) co_return {};

    // The only owner has been the one from before the wait. Most likely the guest has just come from there.
    // It takes writes until it hands over, so only what it says after that settles the matter.
    write.other_owner = *owner;
    pb::WriteQuery query;
    query.set_vdi(vdi_.value);
    const wire::Message message = wire::to_message(query);
    const auto last = wire::parse_reply<pb::LastWrite>(
        co_await serving->peers.call(*owner, wire::Method::last_write, message));
    if (!last && last.error().code != Code::invalid) co_return fail(Code::retry, "{}", last.error().message);
    // Allows for clocks that run 10% apart.
    if (!last || Duration(last->nanoseconds_ago()) < (now() - write.since) * 11 / 10) co_return overtaken();
    if (ours) write.other_owner.reset();
    vdi = cluster.view().catalog->find(vdi_);
    if (vdi != nullptr && vdi->generation != asked_in)
        co_return fail(Code::retry, "the VDI has changed hands meanwhile");
    co_return {};
}

/// By the catalog of the last `current`.
Result<> Ownership::check_allowed(const Client& client, bool writes) {
    if (!controls_ || !client.is_attached) return {};
    if (controls_->trashed != WallTime()) return fail(Code::missing, "the VDI is in the trash");
    if (!writes || controls_->lets_write(context_.cluster.self().id, client.name)) return {};
    if (controls_->safekeeping.is_copy) return fail(Code::denied, "the VDI is a mirror's copy");
    return fail(Code::denied, "the VDI is locked by another; see 'collie vdi status'");
}

Task<Result<AccessPointer>> Ownership::admit(const Client& client, Holdup* write) {
    const membership::Cluster& cluster = context_.cluster;
    // Nothing announces the end of a lease, so a write looks for itself.
    const auto next_look = [&] {
        return write == nullptr || write->parked ? client.deadline
                                                 : std::min(client.deadline, now() + kLeaseLook);
    };
    std::optional<Version> refused_at;
    for (bool waited_for_it = false;; co_await context_.changed.wait_until(next_look())) {
        if (client.closed) co_return fail(Code::closed, "the volume has been closed");
        if (write != nullptr) watch_lease(*write);
        while (write != nullptr && write->parked && !client.closed) {
            const auto timely = co_await check_not_overtaken(*write);
            if (timely) break;
            if (timely.error().code != Code::retry) co_return pass_on(timely);
            co_await sleep_for(kHandOverPause);
        }
        if (cluster.has_lease() && !cluster.view().draining) {
            const bool ours = current() != nullptr;
            if (const auto allowed = check_allowed(client, write != nullptr); !allowed) {
                // A change that is on its way may have been confirmed elsewhere, and let this client in.
                const Version position = cluster.view().catalog->position;
                if (cluster.view().catalog_is_current || refused_at.value_or(position) != position)
                    co_return pass_on(allowed);
                refused_at = position;
            } else if (ours) {
                if (std::exchange(waited_for_it, false)) keep_until_ = now() + kMinOwnershipTime;
                if (!paused_) co_return access_;
            } else if (const catalog::Vdi* vdi = cluster.view().catalog->find(vdi_); vdi == nullptr) {
                co_return fail(Code::missing, "the VDI has been deleted");
            } else if (!client.takes_over && vdi->owner_in(serving_->map.record()) != nullptr) {
                co_return fail(Code::closed, "another gateway has the VDI");
            } else {
                waited_for_it = true;
                if (!acquiring_) spawn(acquire(shared_from_this()));
            }
        }
        if (now() >= client.deadline)
            co_return fail(Code::unavailable, "the VDI cannot be reached at the moment");
    }
}

Task<> Ownership::acquire(std::shared_ptr<Ownership> self) {
    membership::Cluster& cluster = self->context_.cluster;
    const GatewayEpochPointer serving = self->serving_;
    const catalog::Vdi& vdi = *cluster.view().catalog->find(self->vdi_);
    const catalog::Claim claim{.vdi = vdi.id, .generation = vdi.generation, .epoch = serving->epoch()};
    const Member* owner = vdi.owner_in(serving->map.record());
    self->acquiring_ = true;
    // The caller must be waiting by the time that this ends.
    co_await yield();
    if (owner != nullptr) {
        pb::HandOver request;
        *request.mutable_claim() = catalog::to_proto(claim);
        *request.mutable_to() = to_proto(cluster.self().id);
        const wire::Message message = wire::to_message(request);
        const auto reply = wire::parse_reply<pb::HandedOver>(
            co_await serving->peers.call(*owner, wire::Method::hand_over, message));
        if (reply && self->is_limited()) {
            const auto bounded = [](std::int64_t debt) {
                return std::clamp(Duration(debt), -Throttle::kBurst, kLongestDebt);
            };
            self->throttle_.take_over(
                self->limits(),
                {bounded(reply->request_debt_nanoseconds()), bounded(reply->byte_debt_nanoseconds())}, now());
        }
    } else {
        catalog::Action take = catalog::SetOwner{.claim = claim, .owner = catalog::Owner::of(cluster.self())};
        (void)co_await cluster.change(std::move(take), Instant::max());
    }
    // Success shows in the catalog, which wakes those who wait.
    if (!self->current()) co_await sleep_for(kHandOverPause);
    self->acquiring_ = false;
    self->context_.changed.notify_all();
}

/// I/O stays paused only if this succeeds.
Task<Result<>> Ownership::drain(catalog::Claim claim) {
    const auto holds_claim = [&] { return current() && access_->claim == claim; };
    if (paused_ || !holds_claim()) co_return fail(Code::retry, "the VDI is changing hands");
    paused_ = true;
    const bool drained = co_await passes_.drained_by(now() + kDrainTime);
    if (drained && holds_claim()) co_return {};
    resume();
    co_return fail(Code::retry, "the VDI has writes that cannot end yet");
}

void Ownership::resume() {
    paused_ = false;
    context_.changed.notify_all();
}

/// I/O stays paused until the outcome is known, which the claim ensures by the next epoch at the latest.
Task<Result<>> Ownership::drain_and_change(catalog::Claim claim, catalog::Order order) {
    if (auto drained = co_await drain(claim); !drained) co_return drained;
    const bool rolls_back = std::holds_alternative<catalog::Rollback>(order.action);
    auto outcome = co_await context_.cluster.change(std::move(order), Instant::max());
    if (outcome && rolls_back) rolled_back_at_ = now();
    resume();
    co_return outcome;
}

Task<Result<catalog::Claim>> Ownership::pause(const Client& client) {
    const bool had_it = current() != nullptr;
    const auto access = co_await admit(client);
    if (!access) co_return pass_on(access);
    if (!had_it) keep_until_ = Instant::min();
    const catalog::Claim claim = (*access)->claim;
    if (auto drained = co_await drain(claim); !drained) co_return pass_on(drained);
    co_return claim;
}

Task<> Ownership::pace(const Client& client, std::uint64_t bytes) {
    // The last owner's debt comes with its answer.
    while (acquiring_ && !client.closed) co_await context_.changed.wait();
    const catalog::Limits charged = limits();
    const Instant due = throttle_.charge(charged, bytes, now());
    for (; now() < due && !client.closed && limits() == charged; current())
        co_await context_.changed.wait_until(due);
}

Task<Result<>> Ownership::change_at_rest(const Client& client, const ActionMaker& make_action) {
    while (true) {
        const bool had_it = current() != nullptr;
        const auto access = co_await admit(client);
        if (!access) co_return pass_on(access);
        // A guest on another node gets its disk back at once.
        if (!had_it) keep_until_ = Instant::min();
        const catalog::Claim claim = (*access)->claim;
        auto outcome = co_await drain_and_change(claim, make_action(claim));
        if (outcome || outcome.error().code != Code::retry) co_return outcome;
        if (now() >= client.deadline) co_return fail(Code::unavailable, "{}", outcome.error().message);
        co_await sleep_for(kHandOverPause);
    }
}

Task<Result<Throttle::Debt>> Ownership::hand_over(catalog::Claim claim, catalog::Owner to) {
    if (now() < keep_until_) co_await sleep_for(keep_until_ - now());
    co_await parked_.drained_by(now() + kParkedGrace);
    const Instant deadline = now() + kDrainTime;
    while (paused_ && now() < deadline) co_await context_.changed.wait_until(deadline);
    // Requests that waited out the pause go first, or a series of pauses would starve them.
    co_await yield();
    catalog::Action give = catalog::SetOwner{.claim = claim, .owner = to};
    auto outcome = co_await drain_and_change(claim, std::move(give));
    if (!outcome) co_return pass_on(outcome);
    handed_over_at_ = now();
    co_return throttle_.debt(now());
}

}  // namespace sheepfold::volume
