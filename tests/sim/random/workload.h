#pragma once

#include <deque>
#include <memory>
#include <set>

#include "sheepfold/async/sync.h"
#include "sim/cluster/cluster.h"
#include "sim/random/ledger.h"

namespace sheepfold::sim {

/// Clients that read, write and trim a few places, move between gateways and hang up, and an operator who
/// creates and deletes VDIs under them. It must outlive the cluster's tasks.
class Workload {
public:
    explicit Workload(Cluster& cluster);

    Result<> start();
    /// Deletes a VDI and creates another, without waiting for either.
    void replace_a_vdi();
    /// Writes enough, beside the places that are checked, to fill a disk that cannot grow.
    void add_ballast();
    /// Until `stop`, clients may be given this error.
    void tolerate(Code code) { tolerated_.insert(code); }

    /// Starts no more calls. Fails unless those under way end in time.
    Result<> stop(Duration patience);
    /// Reads every place once more, then checks all that the clients saw.
    Result<> verify();
    Result<> delete_all();
    [[nodiscard]] std::size_t answered() const { return ledger_.answered(); }

private:
    using Answer = std::shared_ptr<std::optional<wire::Reply>>;
    struct Vdi {
        std::string name;
        Answer creation;
        /// Null until its deletion is asked for.
        Answer deletion;

        [[nodiscard]] bool must_exist() const { return !deletion && *creation && (*creation)->has_value(); }
    };
    struct Session;

    void create_vdi();
    Machine* pick_gateway();
    Vdi& pick_vdi();
    void seat_clients();
    Task<> run_session(Machine& machine, const Vdi& vdi, int rounds);
    Task<> run_ballast(Machine& machine, const Vdi& vdi);
    Task<Result<>> read_all(Machine& machine, const Vdi& vdi);
    Call& draw_call(const Vdi& vdi);
    Task<> perform(gateway::Volume& volume, const Vdi& vdi, Call& call, Gate& under_way);
    void judge(const Error& error, const Vdi& vdi);

    Cluster& cluster_;
    Dice& dice_;
    Ledger ledger_;
    std::deque<Vdi> vdis_;
    std::set<Code> tolerated_;
    unsigned clients_;
    Duration longest_think_;
    unsigned sessions_ = 0;
    bool stopping_ = false;
};

}  // namespace sheepfold::sim
