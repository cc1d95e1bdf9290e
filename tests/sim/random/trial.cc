#include "sim/random/trial.h"

#include <array>

#include "sim/checks/audit.h"
#include "sim/checks/memory.h"
#include "sim/random/faults.h"

namespace sheepfold::sim {
namespace {

class Trial {
public:
    Trial(Seed seed, World::Tracer tracer) : cluster_(seed, std::move(tracer)) {}
    ~Trial() { cluster_.machines.clear(); }

    Result<Tally> run() {
        const admin::pb::Format format = draw_cluster();
        Result<> outcome = cluster_.form(format);
        if (outcome) outcome = draw_settings();
        if (outcome) outcome = workload_.start();
        if (!outcome) return pass_on(outcome);

        Faults faults(cluster_, workload_, history_, format);
        for (int count = dice_.between(10, 40); count > 0 && outcome; --count) {
            // Faults fall within one view change as often as they fall between two.
            constexpr std::array<Duration, 5> kScales{2ms, 20ms, 200ms, 1s, 4s};
            cluster_.world.run_for(dice_.between(0s, dice_.pick(kScales)));
            outcome = check_memory(cluster_, Load::clients_and_faults);
            if (outcome) outcome = faults.strike();
        }
        if (outcome) outcome = faults.repair_all();
        if (outcome) outcome = check_the_end(faults.rotted());
        // A second history is the cause of whatever else went wrong.
        for (const Machine& machine : cluster_.machines) {
            if (auto one = history_.look_at(machine.disk()); !one) return pass_on(one);
        }
        if (!outcome) return pass_on(outcome);
        return Tally{
            .time = cluster_.world.now(), .epochs = history_.epochs(), .calls = workload_.answered()};
    }

private:
    admin::pb::Format draw_cluster() {
        constexpr std::array kSizes{1U, 2U, 2U, 3U, 3U, 3U, 3U, 3U, 4U, 4U, 4U, 5U, 5U, 6U, 7U, 9U};
        const unsigned nodes = dice_.pick(kSizes);
        const unsigned zones = dice_.one_in(4) ? dice_.between(1U, nodes) : nodes;
        const bool skewed = dice_.one_in(2);
        for (unsigned number = 0; number < nodes; ++number) {
            Machine& machine = cluster_.add_machine();
            machine.config.zone = Zone(number % zones);
            machine.config.gateway = number >= zones && dice_.one_in(2);
            machine.config.capacity *= dice_.between(1, 2);
            machine.host.set_drift(dice_.between(-1, 1) * Host::kMaxDriftPerMillion);
            if (skewed) machine.host.set_wall_skew(dice_.between(-5s, 5s));
            if (dice_.one_in(3)) machine.disk().drive.latency = {.least = 100us, .most = 4ms, .spike = 100ms};
        }
        if (dice_.one_in(3)) cluster_.fabric.set_latency({.least = 50us, .most = 3ms, .spike = 60ms});
        cluster_.groups.proves_death = dice_.one_in(2);
        if (dice_.one_in(3)) cluster_.groups.delay = {.least = 1ms, .most = 300ms, .spike = 3s};

        admin::pb::Format format;
        format.set_copies(dice_.between(1U, 3U) + dice_.below(2U));
        format.set_min_copies(dice_.between(1U, std::min(format.copies(), zones)));
        cluster_.world.trace("{} nodes in {} zones, {} copies, at least {}", nodes, zones, format.copies(),
                             format.min_copies());
        return format;
    }

    Result<> draw_settings() {
        for (const Setting& setting : {kRecoveryGrace, kLeaveGrace, kUnstablePenalty}) {
            if (dice_.one_in(3) && setting.key != kUnstablePenalty.key) continue;
            if (auto set = cluster_.admin.set(cluster_.address(0), setting, dice_.below(3U)); !set)
                return set;
        }
        return {};
    }

    Result<> check_the_end(std::size_t rotted) {
        Result<> outcome = workload_.stop(kTimeToServe);
        if (outcome) outcome = cluster_.await_calm(kTimeToCalm);
        if (outcome) outcome = workload_.verify();
        if (outcome) outcome = audit(cluster_, rotted);
        if (outcome) outcome = workload_.images().delete_all();
        if (outcome) outcome = audit_empty(cluster_);
        // A merge may not have noticed yet that its layers are gone, nor a server that its caller is.
        const auto is_at_rest = [this] { return check_memory(cluster_, Load::none); };
        if (outcome) outcome = cluster_.poll(is_at_rest, kKeepaliveTime + kTimeToServe);
        return outcome;
    }

    Cluster cluster_;
    Dice& dice_ = cluster_.world.dice();
    Workload workload_{cluster_};
    HistoryCheck history_;
};

}  // namespace

Result<Tally> run_trial(Seed seed, World::Tracer tracer) {
    return Trial(seed, std::move(tracer)).run();
}

}  // namespace sheepfold::sim
