#include "control/membership/state.h"

#include "control/catalog/whole.h"
#include "control/membership/timing.h"
#include "proto/convert.h"

namespace sheepfold::membership {
namespace {

/// Recovery keeps quiet for 3 s, in which a node that has merely restarted catches up.
constexpr Duration kRebuildingIsReported = 4s;

}  // namespace

State::State(const Member& member, const Software& software, WallTime started, Instant start_time,
             Stored& stored)
    : self{.member = member, .started = started, .software = software, .base_epoch = stored.log.epoch()},
      log(std::move(stored.log)),
      detector(self, start_time),
      catalog(member, std::move(stored.catalog)),
      now(start_time),
      wall_time(started),
      installed_at(start_time),
      quorate_changed_at(start_time) {
    if (!log.empty()) describe_latest_record();
}

Planner State::planner() const {
    return {.self = self,
            .log = log,
            .detector = detector,
            .absences = absences,
            .catalog = catalog.held(),
            .now = now,
            .has_long_had_quorum = quorate && now - quorate_changed_at >= kQuorumSettles,
            .epoch_is_young = now - installed_at < kRebuildingIsReported,
            .set_aside = set_aside,
            .proven = proven};
}

bool State::knows_of_later_record() const {
    return std::ranges::any_of(detector.all_trusted(),
                               [this](const Report* peer) { return peer->is_ahead_of(self); });
}

pb::History State::latest_history() const {
    pb::History history;
    history.add_records(log.latest().bytes);
    if (log.latest().level < kLevel2) history.set_catalog(catalog::encode_whole(catalog.held()));
    if (step_to_latest) *history.mutable_step() = *step_to_latest;
    return history;
}

void State::flush() {
    self.flushed = true;
    catalog.flush();
}

void State::describe_latest_record() {
    const SealedRecord& latest = log.latest();
    self.cluster = latest.parameters.cluster;
    self.generation = latest.generation;
    self.epoch = latest.number;
    self.epoch_hash = latest.hash;

    std::vector<Member> expected = log.electorate().voters();
    expected.insert(expected.end(), latest.members.begin(), latest.members.end());
    detector.set_expected(expected);
}

void State::describe_reach() {
    self.unreachable = detector.unreachable();
    if (log.empty()) return;
    if (planner().has_quorum() != quorate) {
        quorate = !quorate;
        quorate_changed_at = now;
    }
    self.stranded = !quorate && now - quorate_changed_at >= kQuorumSettles;

    NodeSet found = planner().obstacles();
    if (found != obstacles) {
        obstacles = std::move(found);
        obstacles_changed_at = now;
    }
    set_aside.clear();
    if (now - obstacles_changed_at >= kCutsSettle) set_aside = obstacles;
    // What can be spared is worked out as if all the others stayed.
    spared = set_aside.empty() && detector.has_heard_of_stalls() ? planner().spared() : NodeSet();
    set_aside.insert(spared.begin(), spared.end());
}

pb::Control State::message() const {
    pb::Control control;
    *control.mutable_from() = to_proto(id());
    control.set_from_start(self.member.start.value);
    control.set_epoch(self.epoch.value);
    control.set_epoch_hash(self.epoch_hash);
    return control;
}

void State::send(NodeId to, const pb::Control& control) {
    if (const auto address = detector.address_of(to)) effects.send.push_back({{to, *address}, control});
}

void State::persist(RowChange row) {
    if (!in_memory) effects.persist.push_back(std::move(row));
}

}  // namespace sheepfold::membership
