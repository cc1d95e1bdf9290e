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
    /// Notes a broken promise. The first one is reported.
    void complain(std::string what);

    [[nodiscard]] Result<> check() const;
    [[nodiscard]] std::size_t answered() const { return answered_; }

private:
    World& world_;
    std::uint64_t position_ = 0;
    std::size_t answered_ = 0;
    std::deque<Call> calls_;
    std::string complaint_;
};

}  // namespace sheepfold::sim
