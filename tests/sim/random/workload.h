#pragma once

#include <set>

#include "sheepfold/async/sync.h"
#include "sim/random/images.h"

namespace sheepfold::sim {

/// Clients that read, write and trim a few places, move between gateways and hang up, and an operator who
/// changes the images under them. It must outlive the cluster's tasks.
class Workload {
public:
    explicit Workload(Cluster& cluster);

    Result<> start();
    Images& images() { return images_; }
    /// Writes enough, beside the places that are checked, to fill a disk that cannot grow.
    void add_ballast();
    /// Until `stop`, clients may be given this error.
    void tolerate(Code code) { tolerated_.insert(code); }

    /// Starts no more calls. Fails unless those under way end in time.
    Result<> stop(Duration patience);
    /// Reads every place once more, then checks all that the clients saw.
    Result<> verify();
    [[nodiscard]] std::size_t answered() const { return ledger_.answered(); }

private:
    struct Session;

    Machine* pick_gateway();
    void change_images();
    void seat_clients();
    Task<> run_session(Machine& machine, const Image& vdi, int rounds);
    Task<> run_ballast(Machine& machine, const Image& vdi);
    Task<Result<>> read_all(Machine& machine, const Image& vdi);
    Call& draw_call(const Image& vdi);
    Task<> perform(gateway::Volume& volume, const Image& vdi, Call& call, Gate& under_way);
    void judge(const Error& error, const Image& vdi);

    Cluster& cluster_;
    Dice& dice_;
    Ledger ledger_;
    Images images_;
    std::set<Code> tolerated_;
    unsigned clients_;
    Duration longest_think_;
    unsigned sessions_ = 0;
    bool stopping_ = false;
};

}  // namespace sheepfold::sim
