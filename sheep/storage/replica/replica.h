#pragma once

#include <functional>
#include <memory>

#include "control/membership/cluster.h"
#include "net/handler.h"
#include "storage/replica/excusal.h"
#include "storage/replica/term.h"

namespace sheepfold::replica {

class Recovery;

/// What is left to do before this node's data is where it belongs.
struct Backlog {
    std::uint64_t unpeered_shards = 0;
    std::uint64_t lacking_objects = 0;
    /// Objects of deleted VDIs, and shards that have moved to other nodes.
    std::uint64_t to_free = 0;
    bool out_of_space = false;

    [[nodiscard]] std::uint64_t total() const { return unpeered_shards + lacking_objects + to_free; }
};

/// This node's copies: serves gateways and other holders, and runs peering and recovery in each epoch.
class Replica final : public net::Handler {
public:
    /// Yields the store for a cluster, or null on a node that has none.
    using StoreSource = std::function<Task<store::Store*>(Charter)>;

    Replica(membership::Cluster& cluster, Network& network, StoreSource store_source);

    Task<wire::Reply> handle(wire::Method method, wire::Message request) override;
    [[nodiscard]] std::uint64_t reply_bytes(wire::Method method, const wire::Message& request) const override;

    /// Waits a little for the epoch to begin here. Code::retry if it does not, or has ended.
    Task<Result<TermPointer>> term_for(Epoch epoch);
    /// Empty while no epoch serves.
    Backlog backlog();
    /// Null until an epoch has served, and on a node that has none.
    [[nodiscard]] const store::Store* store() const { return store_; }
    [[nodiscard]] const Counters& counters() const { return counters_; }

private:
    void on_view();
    Task<> run_term(TermPointer term);
    [[nodiscard]] bool serves(Epoch epoch) const { return term_ && term_->ready && term_->epoch() == epoch; }
    Task<wire::Reply> handle_write(wire::Message request);
    Task<wire::Reply> handle_prepare(wire::Message request);
    Task<wire::Reply> handle_query(wire::Method method, wire::Message request);
    template <typename Proto>
    Task<wire::Reply> handle_peering(Task<wire::Reply> (*serve)(Term&, const Proto&), wire::Message request);

    membership::Cluster& cluster_;
    Network& network_;
    StoreSource store_source_;
    const store::Store* store_ = nullptr;
    Counters counters_;
    ObjectId scrub_cursor_;
    Excusal excusal_;
    std::shared_ptr<const catalog::Catalog> catalog_;
    TermPointer term_;
    std::shared_ptr<Recovery> recovery_;
    Condition term_changed_;
};

}  // namespace sheepfold::replica
