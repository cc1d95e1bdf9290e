#include "sim/random/trial.h"

#include <array>

#include "sim/checks/audit.h"
#include "sim/checks/memory.h"
#include "sim/random/faults.h"
#include "sim/random/final_reading.h"
#include "sim/random/tenant.h"

namespace sheepfold::sim {
namespace {

/// One seed in so many has codes, and some of those classes of disk.
constexpr std::uint64_t kCodedEvery = 4;
/// Two groups of the widest code, and some left over for most.
constexpr std::uint16_t kBucketsForCodes = 14;

class Trial {
public:
    Trial(Seed seed, World::Tracer tracer, Theme theme) : cluster_(seed, std::move(tracer)) {
        if (theme == Theme::controls) tenant_.emplace(cluster_);
        cluster_.has_codes = theme == Theme::codes || (theme == Theme::data && seed.value % kCodedEvery == 0);
    }
    ~Trial() { cluster_.machines.clear(); }

    Result<Tally> run() {
        const admin::pb::Format format = draw_cluster();
        Result<> outcome = cluster_.form(format);
        if (outcome) outcome = commands_.draw_settings();
        if (outcome) outcome = images_.start(format.copies(), zones_, choices_);
        if (outcome && tenant_) outcome = tenant_->start();
        if (!outcome) return pass_on(outcome);
        workload_.start();

        const Disasters::Parts parts{cluster_, ledger_, images_, repairs_, commands_, losses_};
        Disasters disasters(parts, format);
        Faults::Scope scope = format.has_max_bad() ? Faults::Scope::in_memory : Faults::Scope::all;
        if (tenant_) scope = Faults::Scope::lossless;
        Faults faults(parts, disasters, workload_, scope);
        for (int count = dice_.between(10, 40); count > 0 && outcome; --count) {
            // Faults fall within one view change as often as they fall between two.
            constexpr std::array<Duration, 5> kScales{2ms, 20ms, 200ms, 1s, 4s};
            cluster_.world.run_for(dice_.between(0s, dice_.pick(kScales)));
            outcome = check_memory(cluster_, Load::clients_and_faults);
            if (outcome) outcome = faults.strike();
        }
        if (outcome) outcome = disasters.clear_the_way();
        if (outcome) outcome = workload_.stop(kTimeToServe);
        if (outcome && tenant_) outcome = tenant_->stop();
        images_.await_orders();
        if (outcome) outcome = disasters.await_order();
        if (outcome && tenant_) outcome = tenant_->check();
        if (outcome) outcome = check_the_end(!format.has_max_bad());
        // A second history, or a sheep that has ended, is the cause of whatever else went wrong.
        for (const Machine& machine : cluster_.machines) {
            if (auto one = machine.shunned ? Result<>() : history_.look_at(machine.disk()); !one)
                return pass_on(one);
        }
        if (auto explained = repairs_.check_exits(); !explained) return pass_on(explained);
        if (!outcome) return pass_on(outcome);
        return Tally{.time = cluster_.world.now(),
                     .epochs = history_.epochs(),
                     .calls = ledger_.answered(),
                     .unreadable = ledger_.unreadable()};
    }

private:
    admin::pb::Format draw_cluster() {
        constexpr std::array kSizes{1U, 2U, 2U, 3U, 3U, 3U, 3U, 3U, 4U, 4U, 4U, 5U, 5U, 6U, 7U, 9U};
        const unsigned least = cluster_.has_codes ? 3 : 1;
        const unsigned nodes = cluster_.has_codes ? dice_.between(least, 7U) : dice_.pick(kSizes);
        const unsigned zones = zones_ = dice_.one_in(4) ? dice_.between(least, nodes) : nodes;
        const bool skewed = dice_.one_in(2);
        const bool in_memory = !tenant_ && dice_.one_in(12);
        const bool begins_old = !tenant_ && !in_memory && !cluster_.has_codes && dice_.one_in(6);
        const bool evicts = dice_.one_in(4);
        const bool has_disks = !in_memory && !begins_old && dice_.one_in(3);
        const bool has_threads = dice_.one_in(2);
        if (cluster_.has_codes) choices_.zones = zones;
        if (cluster_.has_codes && has_disks && !dice_.one_in(3)) choices_.classes = {"fast", "slow"};
        // The last zone may lack a class.
        if (!choices_.classes.empty() && zones > 3 && dice_.one_in(2)) --choices_.zones;
        for (unsigned number = 0; number < nodes; ++number) {
            Machine& machine = cluster_.add_machine();
            machine.config.zone = Zone(number % zones);
            machine.config.gateway = number >= zones && dice_.one_in(2);
            machine.config.capacity *= dice_.between(1, 2);
            if (begins_old && (number == 0 || dice_.one_in(2))) machine.config.level = kLevel1;
            if (evicts) machine.config.cache_bytes = 64ULL << dice_.between(0U, 10U);
            machine.host.set_drift(dice_.between(-1, 1) * Host::kMaxDriftPerMillion);
            if (cluster_.has_codes) machine.config.buckets = kBucketsForCodes;
            if (!choices_.classes.empty()) {
                give_classes(machine, number % zones < choices_.zones ? 2 : 1);
            } else if (has_disks) {
                draw_disks(machine);
            }
            if (has_threads) draw_threads(machine);
            if (skewed) machine.host.set_wall_skew(dice_.between(-5s, 5s));
            if (dice_.one_in(3)) machine.disk().drive.latency = {.least = 100us, .most = 4ms, .spike = 100ms};
        }
        if (dice_.one_in(3)) cluster_.fabric.set_latency({.least = 50us, .most = 3ms, .spike = 60ms});
        cluster_.groups.proves_death = dice_.one_in(2);
        if (dice_.one_in(3)) cluster_.groups.delay = {.least = 1ms, .most = 300ms, .spike = 3s};

        admin::pb::Format format;
        format.set_copies(dice_.between(1U, 3U) + dice_.below(2U));
        format.set_min_copies(dice_.between(1U, std::min(format.copies(), zones)));
        if (!choices_.classes.empty()) format.set_min_copies(std::min(format.min_copies(), choices_.zones));
        if (in_memory) format.set_max_bad(dice_.below((nodes + 1) / 2));
        cluster_.world.trace("{} nodes in {} zones, {} copies, at least {}{}{}", nodes, zones,
                             format.copies(), format.min_copies(), in_memory ? ", in memory" : "",
                             begins_old ? ", at level 1" : "");
        return format;
    }

    void draw_disks(Machine& machine) {
        if (machine.config.gateway || dice_.one_in(6)) return;
        for (int count = dice_.between(1, 3); count > 0; --count) {
            Disk& disk = machine.add_disk(kMinStoreBytes * dice_.between(1, 2));
            if (dice_.one_in(4)) disk.drive.latency = {.least = 100us, .most = 4ms, .spike = 100ms};
        }
    }

    void give_classes(Machine& machine, std::size_t count) const {
        if (machine.config.gateway) return;
        machine.classes.assign(choices_.classes.begin(),
                               choices_.classes.begin() + static_cast<std::ptrdiff_t>(count));
        for (const std::string& disk_class : machine.classes) machine.add_disk(kMinStoreBytes, disk_class);
    }

    void draw_threads(Machine& machine) {
        machine.config.threads = dice_.between(1U, 3U);
        if (dice_.one_in(2)) machine.host.set_hand_off({.least = 0us, .most = 100us, .spike = 5ms});
    }

    Result<> check_the_end(bool on_disk) {
        Result<> outcome;
        if (!choices_.classes.empty()) outcome = repairs_.restore_classes();
        if (outcome && cluster_.has_codes) outcome = cluster_.encode_all(kTimeToCalm);
        if (outcome && losses_.rotted() > 0) outcome = check_all_copies(cluster_);
        if (outcome) outcome = FinalReading(cluster_, ledger_, images_).run();
        if (outcome && on_disk)
            outcome = audit(cluster_, losses_.rotted(), Mending::done, losses_.has_noted_a_gap());
        if (outcome) outcome = images_.delete_all();
        if (outcome) outcome = on_disk ? audit_empty(cluster_) : cluster_.await_calm();
        // A merge may not have noticed yet that its layers are gone, nor a server that its caller is.
        const auto is_at_rest = [this] { return check_memory(cluster_, Load::none); };
        if (outcome) outcome = cluster_.poll(is_at_rest, kKeepaliveTime + kTimeToServe);
        return outcome;
    }

    Cluster cluster_;
    Dice& dice_ = cluster_.world.dice();
    unsigned zones_ = 0;
    StorageChoices choices_;
    HistoryCheck history_;
    Ledger ledger_{cluster_.world};
    Images images_{cluster_, ledger_};
    Workload workload_{cluster_, ledger_, images_};
    std::optional<Tenant> tenant_;
    Repairs repairs_{cluster_};
    Commands commands_{cluster_, ledger_, repairs_};
    Losses losses_{cluster_, ledger_, history_};
};

}  // namespace

Result<Tally> run_trial(Seed seed, World::Tracer tracer, Theme theme) {
    return Trial(seed, std::move(tracer), theme).run();
}

}  // namespace sheepfold::sim
