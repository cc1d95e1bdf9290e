// The part of Membership that learns decided records and passes them on.
#include "control/catalog/whole.h"
#include "control/membership/absentees.h"
#include "control/membership/admission.h"
#include "control/membership/codec.h"
#include "control/membership/membership.h"
#include "control/membership/proposal.h"
#include "control/membership/timing.h"
#include "sheepfold/base/limits.h"

namespace sheepfold::membership {
namespace {

constexpr std::size_t kPartBytes = 2 * kMiB;

}  // namespace

void Membership::fetch(NodeId from) {
    if (state_.now < next_fetch_) return;
    next_fetch_ = state_.now + kResendInterval;
    // Another node may not know what has changed since the first piece.
    if (state_.catalog.is_fetching_snapshot() && state_.detector.trusted(snapshot_source_) != nullptr)
        from = snapshot_source_;
    pb::Control request = state_.message();
    request.set_fetch(state_.log.epoch().value + fetched_.size());
    *request.mutable_wish() = state_.catalog.wish();
    state_.send(from, request);
}

void Membership::on_fetch(NodeId from, Epoch after, const pb::CatalogWish& wish) {
    const EpochLog& log = state_.log;
    if (log.empty() || after > log.epoch()) return;
    pb::Control answer = state_.message();
    pb::History& history = *answer.mutable_history();
    for (std::size_t bytes = 0; after < log.epoch() && bytes < kPartBytes; after = after.next()) {
        history.add_records(log.at(after.next())->bytes);
        bytes += history.records().rbegin()->size();
    }
    if (after == log.epoch() && log.latest().level >= kLevel2) {
        *history.mutable_part() = state_.catalog.answer(wish);
    } else if (after == log.epoch()) {
        history.set_catalog(catalog::encode_whole(state_.catalog.held()));
    }
    state_.send(from, answer);
}

void Membership::on_history(NodeId from, const pb::Control& control) {
    const pb::History& history = control.history();
    if (history.has_part() && !state_.catalog.awaits(history.part())) return;
    install(history, control.epoch_hash());
    if (!history.catalog().empty() || !history.part().header().empty()) return;
    if (history.has_part()) {
        snapshot_source_ = from;
        state_.catalog.take_piece(history.part());
        collect_catalog();
    }
    next_fetch_ = Instant::min();
    fetch(from);
}

void Membership::on_view(NodeId from, const pb::Control& control) {
    install(control.view());
    if (Epoch(control.epoch()) > state_.log.epoch()) {
        // The members wait for this node now.
        if (!state_.catalog.is_fetching_snapshot()) next_fetch_ = Instant::min();
        fetch(from);
    } else if (control.epoch_hash() == state_.log.hash()) {
        acknowledge_view();
    }
}

void Membership::note_membership() {
    Report& self = state_.self;
    const Epoch before = std::exchange(self.base_epoch, state_.log.epoch());
    if (before.next() != self.base_epoch) {
        slowness_policy_.note_joining();
        // A node that returns has missed writes, which a new one has not.
        self.rebalancing = !before;
    }
    if (is_short_of_copies(state_.log, state_.catalog.held())) self.rebalancing = false;
}

void Membership::install(const pb::History& history, std::uint64_t sender_hash) {
    const Epoch before = state_.log.epoch();
    if (const auto appended = append(history, sender_hash); !appended) {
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

    state_.step_to_latest = history.has_step() ? std::optional(history.step()) : std::nullopt;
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
        return latest.parameters.in_memory() ? latest.includes(run) : latest.member(run.id) != nullptr;
    };
    return next.generation > latest.generation &&
           state_.catalog.held().position.sequence > next.changes_kept &&
           std::ranges::none_of(next.members, remembers);
}

/// Records take effect only together with a catalog of the last one.
Result<> Membership::append(const pb::History& history, std::uint64_t sender_hash) {
    for (const std::string& bytes : history.records()) {
        auto record = decode_record(bytes);
        if (!record) return pass_on(record);
        if (state_.log.empty()) state_.in_memory = (*record)->parameters.in_memory();
        if ((*record)->number.value == state_.log.epoch().value + fetched_.size() + 1) {
            fetched_.push_back(std::move(*record));
        }
    }
    collect_catalog();
    Result<bool> admitted = false;
    std::optional<catalog::Catalog> catalog;
    if (!history.part().header().empty()) {
        // The records may have come from another peer, with a later or even another history.
        while (!fetched_.empty() && fetched_.back()->hash != sender_hash) fetched_.pop_back();
        if (fetched_.empty() && state_.log.hash() != sender_hash) return {};
        state_.catalog.take_last_part(history.part(), [&](const catalog::Catalog& offered) {
            admitted = admit(offered);
            return admitted.value_or(false);
        });
    } else if (!history.catalog().empty() && !fetched_.empty()) {
        auto decoded = catalog::decode_whole(history.catalog());
        if (!decoded) return pass_on(decoded);
        catalog = std::move(*decoded);
    } else if (history.has_step() && !fetched_.empty() && !state_.log.empty()) {
        catalog = catalog_for(*fetched_.back(), state_.log.latest(), state_.catalog, history.step());
    }
    if (catalog) admitted = admit(*catalog);
    if (!admitted) return pass_on(admitted);
    if (catalog && *admitted) state_.catalog.install(std::move(*catalog), state_.log.latest().level);
    collect_catalog();
    return {};
}

Result<bool> Membership::admit(const catalog::Catalog& catalog) {
    if (catalog.position.epoch == state_.log.epoch())
        return catalog.position > state_.catalog.held().position;
    if (fetched_.empty() || catalog.position.epoch != fetched_.back()->number) return false;
    if (auto follows = state_.log.check_successors(fetched_); !follows) return pass_on(follows);

    const std::vector<RecordPointer> records = std::exchange(fetched_, {});
    if (is_abandoned_by(*records.front())) return fail(Code::failed, "{}", forked_store_reason());
    if (state_.self.software.needs_level_2 && records.back()->level < kLevel2)
        return fail(Code::failed, "--disk: {}", catalog::needs_level(kLevel2).error().message);
    if (departure_.is_released_by(*records.back())) return false;
    // Drops that a node learns of long afterwards say little about who is unstable now.
    if (records.size() == 1 && !state_.log.empty()) {
        state_.absences.note_record(state_.log.latest(), *records.back(), catalog, state_.now);
    }
    for (const RecordPointer& record : records) {
        if (auto appended = state_.log.append(record); !appended) return pass_on(appended);
        state_.persist(record_row(*record));
    }
    return true;
}

}  // namespace sheepfold::membership
