// The part of Membership that learns decided records and passes them on.
#include "catalog/codec.h"
#include "membership/absentees.h"
#include "membership/admission.h"
#include "membership/codec.h"
#include "membership/membership.h"
#include "membership/timing.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::membership {
namespace {

constexpr std::size_t kPartBytes = 2 * kMiB;

}  // namespace

void Membership::fetch(NodeId from) {
    if (state_.now < next_fetch_) return;
    next_fetch_ = state_.now + kResendInterval;
    pb::Control request = state_.message();
    request.set_fetch(state_.log.epoch().value + fetched_.size());
    state_.send(from, request);
}

void Membership::on_fetch(NodeId from, Epoch after) {
    if (after >= state_.log.epoch()) return;
    pb::Control answer = state_.message();
    pb::History& history = *answer.mutable_history();
    for (std::size_t bytes = 0; after < state_.log.epoch() && bytes < kPartBytes; after = after.next()) {
        history.add_records(state_.log.at(after.next())->bytes);
        bytes += history.records().rbegin()->size();
    }
    if (after == state_.log.epoch()) history.set_catalog(catalog::encode(state_.catalog.held()));
    state_.send(from, answer);
}

void Membership::on_history(NodeId from, const pb::History& history) {
    install(history);
    if (!history.catalog().empty()) return;
    next_fetch_ = Instant::min();
    fetch(from);
}

void Membership::on_view(NodeId from, const pb::Control& control) {
    install(control.view());
    if (Epoch(control.epoch()) > state_.log.epoch()) {
        fetch(from);
    } else if (control.epoch_hash() == state_.log.hash()) {
        acknowledge_view();
    }
}

void Membership::note_membership() {
    Report& self = state_.self;
    const Epoch before = std::exchange(self.base_epoch, state_.log.epoch());
    if (before.next() != self.base_epoch) {
        standing_.note_joining();
        // A node that returns has missed writes, which a new one has not.
        self.rebalancing = !before;
    }
    if (is_short_of_copies(state_.log, state_.catalog.held())) self.rebalancing = false;
}

void Membership::install(const pb::History& history) {
    const Epoch before = state_.log.epoch();
    if (const auto appended = append(history); !appended) {
        fetched_.clear();
        // Neither a fork nor a format that this sheep cannot read is mended by asking again.
        if (appended.error().code == Code::failed) stop(appended.error().message);
    }
    if (state_.log.epoch() == before) return;

    const SealedRecord& latest = state_.log.latest();
    stirred_ = true;
    state_.installed_at = state_.now;
    state_.describe_latest_record();
    state_.self.awaited.clear();
    const bool member = latest.includes(state_.self.member);
    if (member) note_membership();
    state_.self.flushed = !member || !latest.serving || state_.self.intent == Intent::leave;

    view_change_ = ViewChange(state_);
    consensus_.reset();
    stored_ballot_ = {};
    next_fetch_ = Instant::min();
    // A master that is no voter hears of the decision in no other way, and nor does a voter that leaves.
    if (proposer_) send_beat(std::exchange(proposer_, NodeId()));
    for (const Report* report : state_.detector.all_trusted()) {
        if (report->intent == Intent::leave) send_beat(report->member.id);
    }
    for (const auto& [from, control] : std::exchange(early_, {})) receive(control);
}

/// Whether a forced record has dropped changes of the catalog that this node's data may rest on. A change
/// takes effect only once every member holds it, so none did if a member of its epoch was there to be asked.
bool Membership::is_abandoned_by(const EpochRecord& next) const {
    if (state_.log.empty()) return false;
    const EpochRecord& latest = state_.log.latest();
    const auto remembers = [&](const Member& run) {
        return latest.charter.in_memory() ? latest.includes(run) : latest.member(run.id) != nullptr;
    };
    return next.generation > latest.generation &&
           state_.catalog.held().position.sequence > next.changes_kept &&
           std::ranges::none_of(next.members, remembers);
}

/// Records take effect only together with a catalog of the last one.
Result<> Membership::append(const pb::History& history) {
    for (const std::string& bytes : history.records()) {
        auto record = decode_record(bytes);
        if (!record) return pass_on(record);
        if ((*record)->number.value == state_.log.epoch().value + fetched_.size() + 1) {
            fetched_.push_back(std::move(*record));
        }
    }
    if (history.catalog().empty() || fetched_.empty()) return {};
    auto catalog = catalog::decode_catalog(history.catalog());
    if (!catalog) return pass_on(catalog);
    if (catalog->position.epoch != fetched_.back()->number) return {};
    if (auto follows = state_.log.check_successors(fetched_); !follows) return follows;

    const std::vector<RecordPointer> records = std::exchange(fetched_, {});
    if (is_abandoned_by(*records.front())) return fail(Code::failed, "{}", forked_store_reason());
    if (departure_.is_released_by(*records.back())) return {};
    // Drops that a node learns of long afterwards say little about who is unstable now.
    if (records.size() == 1 && !state_.log.empty()) {
        state_.attendance.note_record(state_.log.latest(), *records.back(), *catalog, state_.now);
    }
    collect_catalog();
    for (const RecordPointer& record : records) {
        if (auto appended = state_.log.append(record); !appended) return appended;
        state_.persist(record_row(*record));
    }
    state_.catalog.install(std::move(*catalog));
    collect_catalog();
    return {};
}

}  // namespace sheepfold::membership
