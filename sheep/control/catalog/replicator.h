#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "catalog.pb.h"
#include "control/catalog/archive.h"
#include "control/catalog/catch_up.h"
#include "sheepfold/io/key_value.h"

namespace sheepfold::catalog {

/// Keeps the catalog the same on every member while an epoch serves. The master orders one change at a time,
/// and commits it once all members hold it durably. Does no I/O.
class Replicator {
public:
    struct Effects {
        Batch persist;
        /// Held until `persist` is durable.
        std::vector<std::pair<NodeId, pb::CatalogMessage>> send;
        /// Of this node's request.
        std::optional<Result<>> outcome;
    };

    Replicator(const Member& self, Archive::Contents stored);

    /// Takes the catalog that comes with a record of that level, which drops any uncommitted tail.
    void install(Catalog catalog, Level level);
    void resume(const EpochRecord& record);
    void flush();

    /// Replaces the request before it, whose fate is then unknown. It is repeated across epochs, and applied
    /// at most once.
    void request(Order order);
    void withdraw() { request_.reset(); }
    void receive(NodeId from, const pb::CatalogMessage& message);
    void resend();

    /// How another node gets to `held` from what any member of the epoch holds.
    [[nodiscard]] pb::CatalogStep step() const;
    /// Null if this node is too far behind.
    [[nodiscard]] CatalogPointer reach(const pb::CatalogStep& step) const;

    /// Catching up, from level 2 on; see catch_up.h.
    [[nodiscard]] pb::CatalogWish wish() const { return download_.wish(*committed_); }
    [[nodiscard]] pb::CatalogPart answer(const pb::CatalogWish& wish) const {
        return recent_.answer(*committed_, wish);
    }
    [[nodiscard]] bool awaits(const pb::CatalogPart& part) const {
        return download_.awaits(part, *committed_);
    }
    [[nodiscard]] bool is_fetching_snapshot() const { return download_.has_snapshot(); }
    void take_piece(const pb::CatalogPart& piece);
    /// Installs what the last part leads to, if `fits` agrees.
    void take_last_part(const pb::CatalogPart& part, const std::function<bool(const Catalog&)>& fits);
    void abandon_download() { download_ = {}; }

    /// May end with a change that nobody is to act on yet.
    [[nodiscard]] const Catalog& held() const { return *held_; }
    [[nodiscard]] const std::shared_ptr<const Catalog>& committed() const { return committed_; }
    Effects take_effects() { return std::exchange(effects_, {}); }

private:
    struct Ordering {
        pb::CatalogMessage append;
        std::set<NodeId> silent;
    };

    [[nodiscard]] bool is_master() const { return !members_.empty() && members_.front() == self_; }
    void send_request();
    void enqueue(const pb::Change& request);
    void order_next();
    void on_append(const pb::OrderedChange& append);
    void on_holds(NodeId from, std::uint64_t sequence);
    void on_rejection(const pb::CatalogMessage::Rejection& rejection);
    void hold(Catalog catalog, const pb::OrderedChange& change);
    void send_holds();
    void commit();
    void persist(Batch batch);

    NodeId self_;
    RequestNumber last_number_;
    std::optional<Change> request_;
    std::shared_ptr<const Catalog> held_;
    std::shared_ptr<const Catalog> committed_;
    /// What makes `held_` of `committed_`, while they differ.
    pb::Change tail_;
    Archive archive_;
    RecentChanges recent_;
    Download download_;
    /// Empty unless an epoch serves.
    std::vector<NodeId> members_;
    std::vector<Member> runs_;

    /// The master's: at most one request of each member, and the last one of each that it turned down.
    std::deque<Change> queue_;
    std::map<NodeId, std::pair<RequestNumber, pb::CatalogMessage>> rejections_;
    std::optional<Ordering> ordering_;
    Effects effects_;
};

}  // namespace sheepfold::catalog
