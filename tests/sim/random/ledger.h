#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>

#include "sim/checks/linearizability.h"
#include "sim/world/world.h"

namespace sheepfold::sim {

/// Half a block, so that some writes are read-modify-writes.
inline constexpr std::uint64_t kPieceBytes = kBlockBytes / 2;

/// One call of a client. A write's stamp is its `begin`, or 0 for a trim.
struct Call : Access {
    std::string vdi;
    std::uint64_t first_piece = 0;
    std::uint64_t pieces = 0;
    /// What a read found in each piece.
    std::vector<Stamp> found;

    [[nodiscard]] bool open() const { return end == 0; }
};

/// Everything that clients have asked and been told, in order.
class Ledger {
public:
    explicit Ledger(World& world) : world_(world) {}

    Call& begin(Call call, bool trim = false);
    /// Only the first outcome counts.
    void end(Call& call, Access::Outcome outcome);
    void end_read(Call& call, Bytes data);
    /// A snapshot counts as a read of all that clients later find in it.
    void begin_snapshot(const std::string& name, const std::string& vdi);
    /// It is known to exist. Only the first call counts.
    void end_snapshot(const std::string& name);
    void note_clone(const std::string& name, const std::string& snapshot);
    [[nodiscard]] std::size_t pieces_seen(const std::string& snapshot) const {
        return snapshots_.at(snapshot).found.size();
    }
    /// Notes a broken promise. The first one is reported.
    void complain(std::string what);

    [[nodiscard]] Result<> check() const;
    [[nodiscard]] std::size_t answered() const { return answered_; }

private:
    struct Snapshot {
        std::string vdi;
        Access taking;
        std::map<std::uint64_t, Stamp> found;
    };

    World& world_;
    /// The first two are for what a clone starts with.
    std::uint64_t position_ = 2;
    std::size_t answered_ = 0;
    std::deque<Call> calls_;
    std::map<std::string, Snapshot> snapshots_;
    /// The snapshot that each clone was made from.
    std::map<std::string, std::string, std::less<>> clones_;
    std::string complaint_;
};

}  // namespace sheepfold::sim
