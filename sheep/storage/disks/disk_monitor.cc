#include "storage/disks/disk_monitor.h"

#include "control/membership/timing.h"

namespace sheepfold::disks {
namespace {

using membership::kDiskHungAfter;
using Role = RosterEntry::Role;
using State = Slot::State;

constexpr Duration kWatchInterval = 200ms;
constexpr Duration kTendInterval = 500ms;
constexpr Duration kLookForMissingEvery = 3s;
constexpr Duration kLookAtBalanceEvery = 5s;
constexpr Duration kStrikesForgivenAfter = 10min;
constexpr Duration kShortestRecall = 10s;
/// A sibling is far better if it stands still for less than this part of the time.
constexpr int kFarBetter = 3;

void add(const replica::Counters& part, replica::Counters& all) {
    using replica::Counters;
    for (const auto field : {&Counters::recovery_bytes_received, &Counters::objects_recovered,
                             &Counters::bad_blocks, &Counters::mended_blocks, &Counters::reads,
                             &Counters::writes, &Counters::bytes_read, &Counters::bytes_written})
        all.*field += part.*field;
}

void add(const replica::Backlog& part, replica::Backlog& all) {
    all.unpeered_shards += part.unpeered_shards;
    all.lacking_objects += part.lacking_objects;
    all.to_free += part.to_free;
    all.out_of_space |= part.out_of_space;
}

Task<Disk::Status> status_of(Disk& disk, bool with_backlog) {
    co_return co_await run_on(disk.thread, [&] { return disk.status(with_backlog); });
}

}  // namespace

DiskMonitor::DiskMonitor(membership::Service& membership, DiskSet& disks, ShardAssigner& assigner)
    : membership_(membership), disks_(disks), assigner_(assigner) {
    membership.subscribe([this] { on_view(); });
    disks.on_change = [this] { tell_membership(); };
    disks.on_fatal = [this](const Error& cause) {
        membership_.abort(
            {Code::failed, "leaving the cluster, since the store has failed: " + cause.message});
    };
}

void DiskMonitor::start() {
    if (disks_.slots().empty() && !disks_.has_own_disks()) return;
    // A disk may have failed since the node described itself.
    tell_membership();
    spawn(watch());
    spawn(tend());
}

void DiskMonitor::on_view() {
    disks_.set_epoch(membership_.log().epoch());
    // One that was given up while this node was down, or as it came back, must not be assigned anything.
    for (Slot* slot : disks_.slots()) {
        if (membership_.view().catalog->lost.contains(slot->entry.id)) spawn(give_up(*slot));
    }
}

Task<> DiskMonitor::give_up(Slot& slot) {
    // Not from within the observer of the view.
    co_await yield();
    if (slot.entry.is_in_use()) (void)co_await disks_.retire(slot, Role::lost);
}

void DiskMonitor::tell_membership() {
    Member run = membership_.self();
    disks_.describe(run);
    if (run != membership_.self())
        membership_.act([&run](membership::Membership& protocols) { protocols.set_disks(run); });
}

Task<DiskMonitor::Figures> DiskMonitor::figures(bool with_backlog) {
    const bool was_assigned = assigner_.current() != nullptr;
    std::vector<const Disk*> asked;
    std::vector<Task<Disk::Status>> questions;
    for (Disk& disk : disks_.all_disks()) {
        asked.push_back(&disk);
        questions.push_back(status_of(disk, with_backlog));
    }
    const std::vector<Disk::Status> answers = co_await when_all(std::move(questions));

    Figures all;
    for (const Disk::Status& status : answers) {
        add(status.counters, all.counters);
        add(status.backlog, all.backlog);
    }
    for (const Slot* slot : disks_.listed_slots()) {
        const auto position = static_cast<std::size_t>(std::ranges::find(asked, slot->disk) - asked.begin());
        all.disks.emplace_back(slot, position < answers.size() ? answers[position] : Disk::Status());
        if (slot->entry.role == Role::draining && slot->state == State::ok) ++all.backlog.to_free;
    }
    const membership::View& view = membership_.view();
    const auto is_still_to_come = [&view](const auto& entry) {
        return entry.second.since > view.serving->number;
    };
    if (view.serving && !all.disks.empty() &&
        (!was_assigned || !assigner_.current() ||
         std::ranges::any_of(view.catalog->redundancies, is_still_to_come)))
        ++all.backlog.unpeered_shards;
    co_return all;
}

Task<> DiskMonitor::watch() {
    while (true) {
        co_await sleep_for(kWatchInterval);
        const Figures all = co_await figures(false);
        for (Slot* slot : disks_.slots()) {
            const auto found =
                std::ranges::find(all.disks, slot, [](const auto& entry) { return entry.first; });
            if (slot->entry.is_own_directory() || slot->busy || found == all.disks.end()) continue;
            if (slot->state == State::ok) {
                judge(*slot, found->second, all);
            } else if (slot->state == State::slow) {
                reconsider(*slot, found->second);
            }
        }
        report(all);
    }
}

void DiskMonitor::judge(Slot& slot, const Disk::Status& status, const Figures& all) {
    Record& record = records_[slot.number];
    const bool hangs = status.longest_wait > kDiskHungAfter;
    const auto is_far_better = [&](const auto& other) {
        return other.first->state == State::ok && kFarBetter * other.second.stall < status.stall;
    };
    const bool stands_out =
        status.stall >= membership::kSlow && std::ranges::any_of(all.disks, is_far_better);
    if (!hangs && (!stands_out || now() < record.needed_until || assigner_.has_only_copy(*slot.disk))) return;

    if (record.set_aside_at < now() - kStrikesForgivenAfter) record.strikes = 0;
    record.set_aside_at = now();
    const Duration first = std::chrono::seconds(membership_.view().catalog->get(kUnstablePenalty));
    record.held_out_until = now() + membership::hold_out(first, record.strikes++);
    disks_.withdraw(slot, State::slow,
                    hangs ? std::string("it does not answer")
                          : fmt::format("it stood still for {} of the last {} s", status.stall.count(),
                                        membership::kStallWindow.count()));
}

void DiskMonitor::reconsider(Slot& slot, const Disk::Status& status) {
    Record& record = records_[slot.number];
    if (status.longest_wait > kDiskHungAfter / 2) return;
    const bool is_well = status.stall < membership::kStillSlow && now() >= record.held_out_until;
    if (!is_well && !is_awaited()) return;
    if (!is_well) record.needed_until = now() + membership::hold_out(kShortestRecall, record.strikes - 1);
    disks_.take_back(slot);
}

/// Also if the cluster is read-only for want of this node's zone.
bool DiskMonitor::is_awaited() const {
    const membership::State& state = membership_.state();
    if (!state.serves()) return false;
    if ((state.self.member.diskless ||
         std::ranges::any_of(state.self.member.classes, &ClassShare::diskless)) &&
        state.planner().has_too_few_zones(state.log.latest().members))
        return true;
    return std::ranges::any_of(state.detector.all_trusted(), [&state](const membership::Report* report) {
        return report->epoch == state.log.epoch() && report->awaited.contains(state.id());
    });
}

/// The node as a whole is as slow as its directory, or as the best of its other disks.
void DiskMonitor::report(const Figures& all) {
    std::chrono::seconds directory{};
    std::optional<std::chrono::seconds> best;
    bool hangs = false;
    bool in_doubt = false;
    health::Fullness fullness;
    for (const auto& [slot, status] : all.disks) {
        in_doubt |= status.stall > 0s || slot->state == State::slow;
        if (slot->state != State::ok) continue;
        if (slot->entry.is_own_directory()) {
            directory = status.stall;
            hangs = status.longest_wait > kDiskHungAfter;
        } else {
            best = std::min(status.stall, best.value_or(status.stall));
        }
        if (const health::Fullness own = health::fullness_of(status.space); own.degree > fullness.degree)
            fullness = own;
    }
    membership_.set_disk_condition(hangs, std::max(directory, best.value_or(0s)));
    const membership::State& state = membership_.state();
    if (fullness != state.self.fullness && !state.log.empty())
        membership_.act([fullness](membership::Membership& protocols) { protocols.set_fullness(fullness); });

    const auto is_doubted = [](const membership::Report* peer) {
        return peer->stalls.disk > 0s || peer->slowness == membership::Slowness::disk;
    };
    in_doubt |=
        state.detector.has_heard_of_stalls() && std::ranges::any_of(state.detector.all_trusted(), is_doubted);
    if (!std::exchange(probing_, in_doubt) && !in_doubt) return;
    for (const auto& [slot, status] : all.disks) {
        if (Disk* disk = slot->disk) disk->thread.post([disk, in_doubt] { disk->set_probing(in_doubt); });
    }
}

Task<> DiskMonitor::tend() {
    Instant next_look = now() + kLookForMissingEvery;
    while (true) {
        co_await sleep_for(kTendInterval);
        const bool looks = now() >= next_look;
        if (looks) next_look = now() + kLookForMissingEvery;
        for (Slot* slot : disks_.slots()) {
            if (looks && slot->state == State::missing && !slot->busy && !slot->looking)
                spawn(disks_.look_for(*slot));
            count_absence(*slot);
            if (slot->entry.role == Role::draining && slot->state == State::ok) co_await end_unplug(*slot);
        }
        // Only a node that has caught up can stand in for a slow one.
        const membership::Report& self = membership_.state().self;
        if (const HomesPointer homes = assigner_.current();
            homes && (self.catching_up || !self.rebalancing)) {
            const replica::Backlog left = (co_await figures(true)).backlog;
            if (assigner_.current() == homes && left.unpeered_shards + left.lacking_objects == 0)
                membership_.act(&membership::Membership::caught_up);
        }
        if (now() < next_look_at_balance_) continue;
        next_look_at_balance_ = now() + kLookAtBalanceEvery;
        (void)co_await disks_.save_positions();
        const Epoch epoch = membership_.log().epoch();
        if (co_await assigner_.wants_to_reassign()) membership_.end_epoch(epoch);
    }
}

void DiskMonitor::count_absence(Slot& slot) {
    Duration& absent_for = records_[slot.number].absent_for;
    if (!slot.entry.absent_after) absent_for = {};
    if (!slot.entry.absent_after || slot.entry.outstayed_grace || !membership_.view().serving) return;
    absent_for += kTendInterval;
    const catalog::Catalog& catalog = *membership_.view().catalog;
    if (absent_for < std::chrono::seconds(catalog.get(kLeaveGrace)) ||
        catalog.maintenance.contains(membership_.self().id))
        return;
    slot.entry.outstayed_grace = true;
    tell_membership();
}

Task<Result<>> DiskMonitor::unplug(Slot& slot) {
    slot.entry.role = Role::draining;
    next_look_at_balance_ = Instant::min();
    tell_membership();
    co_return co_await disks_.save();
}

/// Once it has been assigned nothing, and leaders have had its old copies purged.
Task<> DiskMonitor::end_unplug(Slot& slot) {
    const HomesPointer homes = assigner_.current();
    Disk* disk = slot.disk;
    const auto position = homes ? std::ranges::find(homes->disks, disk) - homes->disks.begin() : 0;
    if (!homes || position == std::ssize(homes->disks) || !homes->assignments[position]->shards.empty())
        co_return;
    const auto contents = co_await run_on(disk->thread, [disk] { return disk->contents(false); });
    const auto matters = [this](const auto& entry) {
        const auto& pools = membership_.view().catalog->redundancies;
        const auto pool = pools.find(entry.first.pool);
        return pool != pools.end() &&
               entry.first.bucket < pool->second.shards(membership_.log().latest().parameters.buckets);
    };
    if (!contents || std::ranges::any_of(contents->shards, matters)) co_return;
    if (assigner_.current() != homes || slot.disk != disk || slot.state != State::ok ||
        slot.entry.role != Role::draining)
        co_return;
    // Leaders would go on asking it.
    membership_.end_epoch(homes->epoch);
    spawn(retire_unplugged(slot));
}

Task<> DiskMonitor::retire_unplugged(Slot& slot) {
    (void)co_await disks_.retire(slot, Role::unplugged);
}

}  // namespace sheepfold::disks
