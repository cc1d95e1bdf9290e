#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>

#include "sim/checks/linearizability.h"
#include "sim/random/places.h"
#include "sim/world/world.h"

namespace sheepfold::sim {

/// A place in the order of all that the ledger notes.
using Position = std::uint64_t;

/// One call of a client. A write's stamp is its `begin`, or 0 for a trim.
struct Call : Access {
    std::string vdi;
    std::uint64_t first_piece = 0;
    std::uint64_t pieces = 0;
    /// What a read found in each piece.
    std::vector<Stamp> found;
    /// It was told EIO.
    bool unreadable = false;

    [[nodiscard]] bool open() const { return end == 0; }
};

/// Everything that clients and the operator have asked and been told, and what was done to the data, in
/// order.
class Ledger {
public:
    struct Snapshot {
        std::string vdi;
        Position begin = 0;
        /// By when it was known to exist.
        Position end = UINT64_MAX;
        std::map<std::uint64_t, Stamp> found;
    };
    /// A VDI takes on other contents as a whole: by a clone, a rollback, a restore or a forced recovery.
    struct Reset {
        /// Empty for every VDI, each of which may go back to what it held at some time after `since`.
        std::string vdi;
        std::string snapshot;
        /// If given, only a VDI that still equals this snapshot may change.
        std::string base;
        Position since = 0;
        Position begin = 0;
        Position end = UINT64_MAX;
        Access::Outcome outcome = Access::Outcome::unknown;
    };
    /// One object of an image rests on stores that are gone.
    struct Gap {
        Position at = 0;
        /// Empty for those that a restore is filling.
        std::string image;
        std::uint32_t object = 0;
        /// Set if only layers that could change after this are concerned.
        Position since = 0;
    };
    /// A block with these halves has rotted, in whichever images read it.
    struct Rot {
        Position at = 0;
        std::uint64_t block = 0;
        std::array<Stamp, 2> stamps{};
        /// Some holder still has a good copy.
        bool mendable = false;
    };

    explicit Ledger(World& world) : world_(world) {}

    Position mark() { return ++position_; }
    Call& begin(Call call, bool trim = false);
    /// Only the first outcome counts.
    void end(Call& call, Access::Outcome outcome);
    void end_read(Call& call, Bytes data);
    void end_unreadable(Call& call);

    /// A snapshot counts as a read of all that clients later find in it.
    void begin_snapshot(const std::string& name, const std::string& vdi);
    /// It is known to exist. Only the first call counts.
    void end_snapshot(const std::string& name);
    void note_clone(const std::string& name, const std::string& snapshot);
    Reset& begin_reset(Reset reset);
    void end_reset(Reset& reset, Access::Outcome outcome);
    /// The operator has given an order after which blocks may move from layer to layer.
    void note_rearrangement() { rearranged_at_ = std::min(rearranged_at_, mark()); }
    void note(Gap gap);
    void note(Rot rot);
    /// Notes a broken promise. The first one is reported.
    void complain(std::string what);

    /// Asks the model whether all this can be.
    [[nodiscard]] Result<> check() const;
    [[nodiscard]] std::size_t answered() const { return answered_; }
    [[nodiscard]] std::size_t unreadable() const { return unreadable_; }

    /// Starts the names under which restores write, until they are published.
    static constexpr char kStagedMark = '~';

private:
    friend class Model;

    World& world_;
    /// The first two are for what a clone starts with.
    Position position_ = 2;
    Position rearranged_at_ = UINT64_MAX;
    std::size_t answered_ = 0;
    std::size_t unreadable_ = 0;
    std::deque<Call> calls_;
    std::map<std::string, Snapshot, std::less<>> snapshots_;
    std::deque<Reset> resets_;
    std::vector<Gap> gaps_;
    std::vector<Rot> rots_;
    std::string complaint_;
};

}  // namespace sheepfold::sim
