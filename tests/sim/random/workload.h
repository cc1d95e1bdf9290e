#pragma once

#include <set>

#include "sheepfold/async/sync.h"
#include "sim/random/images.h"

namespace sheepfold::sim {

/// Makes the call, and notes how it ends. Returns the error, unless that is EIO, which the model judges.
Task<Result<>> perform_call(volume::Volume& volume, Ledger& ledger, Call& call);

/// Clients that read, write and trim a few places, move between gateways and hang up, and an operator who
/// changes the images under them. It must outlive the cluster's tasks.
class Workload {
public:
    Workload(Cluster& cluster, Ledger& ledger, Images& images);

    void start();
    /// Writes enough to fill a disk that cannot grow, in a VDI that may be cloned and flattened.
    void add_ballast();
    /// Writes to a VDI of its own until a store is full, or nearly.
    void fill_a_store();
    /// Until `stop`, clients may be given this error.
    void tolerate(Code code) { tolerated_.insert(code); }
    /// Starts no more calls. Fails unless those under way end in time.
    Result<> stop(Duration patience);

private:
    struct Session;

    Machine* pick_gateway();
    void change_images();
    void seat_clients();
    Task<> run_session(Machine& machine, const Image& vdi, int rounds, std::vector<Call> repeated);
    Task<> run_rounds(Machine& machine, Session& session, volume::VolumeInfo info, int rounds,
                      std::vector<Call> repeated);
    Task<> await_round(Machine& machine, Session& session, volume::Volume& volume, Gate& under_way);
    void move_on(const Machine& from, Session& session);
    Task<> run_ballast(Machine& machine, std::string vdi, std::uint64_t end);
    Call draw_call(const Image& vdi);
    Task<> perform(volume::Volume& volume, const Image& vdi, Call& call, Gate& under_way);
    void judge(const Error& error, const Image& vdi);

    Cluster& cluster_;
    Dice& dice_;
    Ledger& ledger_;
    Images& images_;
    std::set<Code> tolerated_;
    unsigned clients_;
    Duration longest_think_;
    /// Whether some clients leave a gateway without closing their connection.
    bool half_dead_;
    unsigned sessions_ = 0;
    bool filling_ = false;
    bool stopping_ = false;
};

}  // namespace sheepfold::sim
