#pragma once

#include <functional>
#include <memory>

#include "volume/chain.h"
#include "volume/throttle.h"
#include "volume/volume.h"
#include "volume/writer.h"

namespace sheepfold::volume {

/// Who is asking, and how long it is willing to wait.
struct Client {
    bool closed = false;
    /// Background work does not take a VDI away from its owner.
    bool takes_over = true;
    Instant deadline = Instant::max();
    Priority priority = Priority::guest;
    /// Locks and the trash bind it.
    bool is_attached = false;
    /// Empty unless it has shown a named client's key.
    std::string name;
};

/// All that I/O on a VDI needs, for as long as the epoch, the generation and the layers stay the same.
struct Access {
    GatewayEpochPointer serving;
    catalog::Claim claim;
    std::uint64_t size = 0;
    std::shared_ptr<Chain> chain;
    /// Null for a snapshot.
    std::shared_ptr<Writer> writer;
};

using AccessPointer = std::shared_ptr<const Access>;

/// What has kept one write waiting, other than a hand-over.
struct Holdup {
    Instant arrived = now();
    /// From then on, its guest may have moved to another node and overwritten the blocks.
    Instant since = arrived;
    /// Set once it counts as held up.
    std::optional<Gate::Pass> parked;
    /// The VDI's when the trouble began. None while there has been none.
    std::optional<OwnerGeneration> generation;
    /// Who had the VDI all that time, and is being asked for it.
    std::optional<Member> other_owner;
};

/// Decides when this gateway may do I/O on one VDI: takes it over when needed, and hands it on once drained.
/// A snapshot needs no owner.
class Ownership : public std::enable_shared_from_this<Ownership> {
public:
    using ActionMaker = std::function<catalog::Order(const catalog::Claim&)>;

    Ownership(Context& context, VdiId vdi) : context_(context), vdi_(vdi) {}
    ~Ownership() {
        context_.last_forgotten_write_at = std::max(context_.last_forgotten_write_at, last_write_at_);
    }

    /// Waits for a serving epoch, a lease and ownership. Code::closed for a write that was held up while
    /// another node had the VDI, and Code::denied for one that a lock forbids.
    Task<Result<AccessPointer>> admit(const Client& client, Holdup* write = nullptr);
    /// For a write that could not be made under `access`, and is to be tried again.
    void park(Holdup& write, const Access& access);
    /// For a write that has lain unread since `mark`.
    Result<> park(Holdup& write, const Volume::Mark& mark);
    /// For a write that has waited in line behind others to the same blocks.
    Result<> park_if_late(Holdup& write, OwnerGeneration on_arrival);
    [[nodiscard]] OwnerGeneration generation() const;
    /// Null unless this gateway has the VDI in a serving epoch.
    const AccessPointer& current();
    /// A pause waits for all who hold one.
    Gate& passes() { return passes_; }

    /// Makes a change to the catalog while no I/O is under way anywhere.
    Task<Result<>> change_at_rest(const Client& client, const ActionMaker& make_action);
    /// For a change to several VDIs: like `change_at_rest` up to the change, with one try. After a success,
    /// no I/O is done until `resume`.
    Task<Result<catalog::Claim>> pause(const Client& client);
    void resume();

    /// As of the last admission.
    [[nodiscard]] bool is_limited() const { return limits() != catalog::Limits(); }
    /// For a request that is done: ends when the limits let it be answered.
    Task<> pace(const Client& client, std::uint64_t bytes);

    /// When the latest write of a client of this node came.
    void note_write() { last_write_at_ = now(); }
    [[nodiscard]] Instant last_write_at() const { return last_write_at_; }
    Task<Result<Throttle::Debt>> hand_over(catalog::Claim claim, catalog::Owner to);

private:
    void refresh();
    void watch_lease(Holdup& write);
    Task<Result<>> check_not_overtaken(Holdup& write);
    Task<Result<>> drain_and_change(catalog::Claim claim, catalog::Order order);
    Task<Result<>> drain(catalog::Claim claim);
    Result<> check_allowed(const Client& client, bool writes);
    [[nodiscard]] catalog::Limits limits() const { return controls_ ? controls_->limits : catalog::Limits(); }
    static Task<> acquire(std::shared_ptr<Ownership> self);

    Context& context_;
    VdiId vdi_;
    /// What `access_` was worked out from.
    GatewayEpochPointer serving_;
    std::weak_ptr<const catalog::Catalog> catalog_;
    AccessPointer access_;
    std::shared_ptr<const catalog::Controls> controls_;
    Throttle throttle_;

    Gate passes_;
    Gate parked_;
    bool paused_ = false;
    bool acquiring_ = false;
    Instant keep_until_ = Instant::min();
    Instant handed_over_at_ = Instant::min();
    Instant rolled_back_at_ = Instant::min();
    Instant last_write_at_ = context_.last_forgotten_write_at;
};

}  // namespace sheepfold::volume
