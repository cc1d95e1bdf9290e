#pragma once

#include <map>
#include <memory>

#include "storage/replica/excusal.h"
#include "storage/replica/replica_epoch.h"
#include "storage/replica/transfer.h"

namespace sheepfold::replica {

/// Fetches the objects that this node lacks in one epoch: in the background, least-protected first, or at
/// once when a request needs one. What is lacking is in the store, so progress outlives the epoch.
class Recovery : public std::enable_shared_from_this<Recovery> {
public:
    Recovery(ReplicaEpochPointer serving, Excusal& excusal)
        : serving_(std::move(serving)), excusal_(excusal) {}

    /// Runs until the epoch ends.
    static Task<> run(std::shared_ptr<Recovery> self);
    /// Code::retry if the object is not here by the deadline, and Code::full if it does not fit.
    Task<Result<>> demand(ObjectId object, Reserve reserve, Instant deadline);
    [[nodiscard]] Excusal& excusal() const { return excusal_; }
    /// The background work has stopped at the margin that it leaves to the guests.
    [[nodiscard]] bool is_out_of_space() const { return out_of_space_; }

private:
    struct Fetch {
        Reserve reserve = Reserve::keep;
        std::optional<Result<>> outcome;
        Condition ended;
    };

    [[nodiscard]] bool is_lacking(const ObjectId& object) const;
    [[nodiscard]] std::vector<ShardId> shards_by_urgency() const;
    Task<> work_through(std::vector<ShardId>& shards);
    [[nodiscard]] bool lacks_anything() const;
    static Task<> report_progress(std::shared_ptr<Recovery> self);
    [[nodiscard]] bool is_resting() const;
    void pace(Instant began);
    std::shared_ptr<Fetch> begin_fetch(const ObjectId& object, Reserve reserve);
    static Task<> run_fetch(std::shared_ptr<Recovery> self, ObjectId object, std::shared_ptr<Fetch> fetch);
    Task<Result<>> fetch_object(ObjectId object, Reserve reserve);
    Task<Result<>> fetch_fragment(ObjectId fragment, Reserve reserve);
    /// Always Code::retry.
    std::unexpected<Error> wait_for(const ObjectId& object, membership::NodeSet absent);
    Task<Result<>> keep_own_version(ObjectId object);
    Task<Result<store::Update>> give_up_or_wait(ObjectId object, Version wanted);
    Task<Result<store::Update>> stage_bad_blocks(ObjectId object, Version wanted);

    ReplicaEpochPointer serving_;
    Excusal& excusal_;
    std::map<ObjectId, std::shared_ptr<Fetch>> fetches_;
    /// Each may hold a whole object in memory.
    Semaphore transfers_{6};
    /// Objects that only absent nodes can have. They are not looked for again until one is declared lost.
    std::set<ObjectId> unfound_;
    membership::NodeSet awaited_;
    catalog::Losses lost_;
    bool out_of_space_ = false;
    std::uint64_t bytes_seen_ = serving_->counters.recovery_bytes_received;
    std::uint64_t paced_for_rate_ = 0;
    Instant next_start_ = Instant::min();
};

}  // namespace sheepfold::replica
