#include "control/membership/admission.h"

namespace sheepfold::membership {
namespace {

using Refusal = pb::Control::Refusal;

constexpr std::string_view kRemedy = "To add this host again, start it on an empty directory";

Verdict refuse(Refusal::Cause cause, std::string reason) {
    return {.kind = Verdict::Kind::refuse, .cause = cause, .reason = std::move(reason)};
}

Verdict ignore() {
    return {.kind = Verdict::Kind::ignore};
}

/// A cluster that has served keeps the group. Otherwise the one that came first does.
Verdict judge_foreigner(const Report& report, const Report& self) {
    const auto claim = [](const Report& r) { return std::tuple(!r.resumed_epoch, r.seniority()); };
    if (claim(report) < claim(self) && !self.resumed_epoch) return ignore();
    return refuse(
        Refusal::OTHER_CLUSTER,
        fmt::format("this store belongs to another cluster ({}) than the one that runs in this group "
                    "({}). Choose its group with --cluster, or start on an empty directory",
                    to_string(report.cluster.value), to_string(self.cluster.value)));
}

bool has_forked(const Report& report, const State& state) {
    if (!report.epoch || state.log.empty()) return false;
    if (report.epoch > state.log.epoch()) return report.generation < state.self.generation;
    return state.log.hash_at(report.epoch) != report.epoch_hash;
}

Verdict judge_fork(const Report& report, const Report& self) {
    const auto claim = [](const Report& r) { return std::tuple(r.generation, r.epoch, r.epoch_hash); };
    if (claim(report) > claim(self)) return ignore();
    return refuse(Refusal::OTHER, forked_store_reason());
}

/// Every member of a record had stored the one before it.
bool has_lost_records(const Report& report, const EpochLog& log) {
    if (log.latest().parameters.in_memory()) return false;
    for (Epoch epoch = log.epoch(); epoch > report.base_epoch.next(); epoch = Epoch(epoch.value - 1)) {
        const EpochRecord& record = *log.at(epoch);
        if (record.serving && record.member(report.member.id) != nullptr) return true;
    }
    return false;
}

bool is_outrun(const Member& run, const Member& known) {
    return run.start != known.start && run.incarnation <= known.incarnation;
}

Verdict judge_store(const Report& report, const State& state) {
    const Member& run = report.member;
    const auto outrun_by = [](const Member& known) {
        return refuse(
            Refusal::COPIED_STORE,
            copied_store_reason(fmt::format("the same node has since run at {}", to_string(known.address))));
    };
    if (const Report* last = state.detector.last_report(run.id)) {
        if (is_outrun(run, last->member)) return outrun_by(last->member);
        // Whether that is a move or a copy shows when the earlier run falls silent, or does not.
        if (last->member.address != run.address && state.detector.trusted(run.id) != nullptr) return ignore();
    }
    const auto recorded = state.log.last_runs().find(run.id);
    if (recorded == state.log.last_runs().end() || recorded->second.start == run.start) return {};
    if (is_outrun(run, recorded->second)) return outrun_by(recorded->second);
    if (has_lost_records(report, state.log)) {
        return refuse(Refusal::COPIED_STORE, copied_store_reason("it lacks epochs in which it took part"));
    }
    return {};
}

}  // namespace

std::string copied_store_reason(std::string_view evidence) {
    return fmt::format("this store is a copy or an old backup: {}. {}", evidence, kRemedy);
}

std::string forked_store_reason() {
    return fmt::format(
        "this store's history has forked from the cluster's, which went on without it by 'cluster recover "
        "--force'. Its data is untouched. {}",
        kRemedy);
}

Verdict judge(const Report& report, const State& state) {
    if (report.member.id == state.id()) return ignore();
    if (report.cluster && state.self.cluster && report.cluster != state.self.cluster) {
        return judge_foreigner(report, state.self);
    }
    if (has_forked(report, state)) return judge_fork(report, state.self);
    // An older sheep with a later record shows that the upgrade which this node holds was never committed.
    if (const Level level = state.catalog.held().level;
        report.software.level < level && !report.is_ahead_of(state.self)) {
        return refuse(Refusal::OTHER,
                      fmt::format("the sheep at {} has version {}, which runs only level {}, and the cluster "
                                  "is at level {}. Its data is untouched. Install a version such as {}",
                                  to_string(report.member.address), report.software.version,
                                  report.software.level.value, level.value, state.self.software.version));
    }
    if (state.catalog.committed()->lost.contains(report.member.id) && state.serves()) {
        return refuse(Refusal::OTHER,
                      fmt::format("this node was declared lost. Its data is untouched. {}", kRemedy));
    }
    return judge_store(report, state);
}

}  // namespace sheepfold::membership
