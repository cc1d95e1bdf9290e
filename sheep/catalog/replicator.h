#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "catalog.pb.h"
#include "catalog/catalog.h"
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

    /// Its rows in the table of the epoch log begin with this.
    static constexpr char kKeyPrefix = 'c';
    static Result<Catalog> load(const std::vector<Row>& rows);

    Replicator(const Member& self, Catalog stored);

    /// Takes the catalog that comes with a new record, which drops any uncommitted tail.
    void install(Catalog catalog);
    void resume(const EpochRecord& record);
    void flush();

    /// Replaces the request before it, whose fate is then unknown. It is repeated across epochs, and applied
    /// at most once.
    void request(Action action);
    void withdraw() { request_.reset(); }
    void receive(NodeId from, const pb::CatalogMessage& message);
    void resend();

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

    NodeId self_;
    RequestNumber last_number_;
    std::optional<Change> request_;
    std::shared_ptr<const Catalog> held_;
    std::shared_ptr<const Catalog> committed_;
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
