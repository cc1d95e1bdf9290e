#include "control/catalog/replicator.h"

#include <algorithm>

#include "control/catalog/codec.h"
#include "control/catalog/vetting.h"
#include "proto/convert.h"

namespace sheepfold::catalog {
namespace {

pb::CatalogMessage commit_message(const Catalog& committed) {
    pb::CatalogMessage message;
    message.set_commit(committed.position.sequence);
    return message;
}

}  // namespace

Replicator::Replicator(const Member& self, Archive::Contents stored)
    : self_(self.id),
      last_number_{.incarnation = self.incarnation},
      held_(std::move(stored.held)),
      committed_(std::move(stored.committed)),
      tail_(std::move(stored.tail)),
      archive_(std::move(stored.archive)) {}

void Replicator::persist(Batch batch) {
    std::ranges::move(batch, std::back_inserter(effects_.persist));
}

void Replicator::install(Catalog catalog, Level level) {
    flush();
    abandon_download();
    if (!archive_.is_whole()) recent_.note(*committed_, catalog);
    committed_ = held_ = std::make_shared<Catalog>(std::move(catalog));
    persist(archive_.replace(committed_, level));
}

pb::CatalogStep Replicator::step() const {
    pb::CatalogStep step;
    step.set_sequence(held_->position.sequence);
    if (held_ != committed_) *step.mutable_last_change() = tail_;
    return step;
}

CatalogPointer Replicator::reach(const pb::CatalogStep& step) const {
    for (const CatalogPointer& known : {committed_, held_}) {
        if (known->position.sequence == step.sequence()) return known;
    }
    if (!step.has_last_change() || held_->position.sequence + 1 != step.sequence()) return nullptr;
    auto next = after_change(*held_, step.last_change());
    return next ? std::make_shared<Catalog>(std::move(*next)) : nullptr;
}

void Replicator::take_piece(const pb::CatalogPart& piece) {
    if (const auto first = download_.take_piece(piece)) persist(archive_.add_to_spare_bank(piece, *first));
}

void Replicator::take_last_part(const pb::CatalogPart& part,
                                const std::function<bool(const Catalog&)>& fits) {
    const bool ends_snapshot = download_.has_snapshot();
    auto catalog = download_.finish(part, *committed_);
    if (!catalog || !fits(*catalog)) return;
    if (!ends_snapshot) return install(std::move(*catalog), kLevel2);
    flush();
    recent_.forget();
    committed_ = held_ = std::make_shared<Catalog>(std::move(*catalog));
    persist(archive_.switch_banks(committed_, part));
}

void Replicator::resume(const EpochRecord& record) {
    for (const Member& member : record.members) members_.push_back(member.id);
    runs_ = record.members;
    commit();
    send_request();
}

void Replicator::flush() {
    members_.clear();
    queue_.clear();
    rejections_.clear();
    ordering_.reset();
}

void Replicator::request(Order order) {
    ++last_number_.serial;
    request_ = Change{.origin = self_,
                      .number = last_number_,
                      .action = std::move(order.action),
                      .log_entry = std::move(order.log_entry)};
    send_request();
}

void Replicator::send_request() {
    if (!request_ || members_.empty()) return;
    pb::CatalogMessage message;
    *message.mutable_request() = to_proto(*request_);
    effects_.send.emplace_back(members_.front(), std::move(message));
}

void Replicator::resend() {
    if (members_.empty()) return;
    send_request();
    // Saying so again makes the master repeat a lost commit.
    if (held_ != committed_) send_holds();
    if (!ordering_) return;
    for (const NodeId node : ordering_->silent) effects_.send.emplace_back(node, ordering_->append);
}

void Replicator::receive(NodeId from, const pb::CatalogMessage& message) {
    if (std::ranges::find(members_, from) == members_.end()) return;
    if (is_master() && message.has_request()) enqueue(message.request());
    if (is_master() && message.has_holds()) on_holds(from, message.holds());
    if (from != members_.front()) return;
    if (message.has_append()) on_append(message.append());
    if (message.has_rejection()) on_rejection(message.rejection());
    if (message.has_commit() && message.commit() == held_->position.sequence) commit();
}

void Replicator::enqueue(const pb::Change& request) {
    auto change = from_proto(request);
    if (!change) return;
    const auto queued = std::ranges::find(queue_, change->origin, &Change::origin);
    if (queued == queue_.end()) {
        queue_.push_back(std::move(*change));
    } else if (queued->number < change->number) {
        *queued = std::move(*change);
    }
    order_next();
}

void Replicator::order_next() {
    for (; !ordering_ && !queue_.empty(); queue_.pop_front()) {
        const Change& change = queue_.front();
        if (held_->has_applied(change.origin, change.number)) continue;
        // A repeat of a request that was turned down must not succeed behind the requester's back.
        auto& [rejected, rejection] = rejections_[change.origin];
        if (change.number <= rejected) {
            effects_.send.emplace_back(change.origin, rejection);
            continue;
        }
        Catalog next = *held_;
        auto applied = vet(next, runs_, change.action);
        if (applied) applied = next.apply(change);
        if (!applied) {
            rejected = change.number;
            *rejection.mutable_rejection()->mutable_id() = to_proto(change).id();
            rejection.mutable_rejection()->set_code(static_cast<std::uint32_t>(applied.error().code));
            rejection.mutable_rejection()->set_reason(applied.error().message);
            effects_.send.emplace_back(change.origin, rejection);
            continue;
        }
        ordering_ = Ordering{.silent = {members_.begin(), members_.end()}};
        pb::OrderedChange& append = *ordering_->append.mutable_append();
        *append.mutable_position() = sheepfold::to_proto(next.position);
        *append.mutable_change() = to_proto(change);
        hold(std::move(next), append);
        for (const NodeId node : members_) effects_.send.emplace_back(node, ordering_->append);
    }
}

void Replicator::on_append(const pb::OrderedChange& append) {
    if (sheepfold::from_proto(append.position()) == held_->next_position()) {
        // The master orders a change only after it has committed the one before.
        commit();
        auto next = after_change(*held_, append.change());
        if (!next) return;
        hold(std::move(*next), append);
    }
    send_holds();
}

void Replicator::hold(Catalog catalog, const pb::OrderedChange& change) {
    persist(archive_.hold(committed_, catalog, change));
    tail_ = change.change();
    held_ = std::make_shared<Catalog>(std::move(catalog));
}

void Replicator::send_holds() {
    pb::CatalogMessage message;
    message.set_holds(held_->position.sequence);
    effects_.send.emplace_back(members_.front(), std::move(message));
}

void Replicator::on_holds(NodeId from, std::uint64_t sequence) {
    if (sequence != held_->position.sequence) return;
    if (!ordering_) {
        effects_.send.emplace_back(from, commit_message(*committed_));
        return;
    }
    ordering_->silent.erase(from);
    if (!ordering_->silent.empty()) return;
    ordering_.reset();
    commit();
    for (const NodeId node : std::span(members_).subspan(1)) {
        effects_.send.emplace_back(node, commit_message(*committed_));
    }
    order_next();
}

void Replicator::on_rejection(const pb::CatalogMessage::Rejection& rejection) {
    if (!request_ || rejection.id().serial() != request_->number.serial) return;
    request_.reset();
    effects_.outcome = fail(static_cast<Code>(rejection.code()), "{}", rejection.reason());
}

void Replicator::commit() {
    if (!archive_.is_whole()) recent_.note(*committed_, *held_);
    committed_ = held_;
    if (request_ && committed_->has_applied(self_, request_->number)) {
        request_.reset();
        effects_.outcome = Result<>();
    }
}

}  // namespace sheepfold::catalog
