#pragma once

#include <map>
#include <set>
#include <string_view>

#include "sim/random/ledger.h"

namespace sheepfold::sim {

/// Judges a ledger: every read found the right bytes, and EIO came only from blocks that may be lost.
class Model {
public:
    explicit Model(const Ledger& ledger);

    [[nodiscard]] Result<> check() const;

private:
    using Spot = std::pair<std::string_view, std::uint64_t>;
    struct Span {
        Position begin = 0;
        Position end = 0;
    };
    /// What a piece may hold at some time in a span.
    struct Contents {
        std::set<Stamp> stamps;
        bool in_gap = false;
        /// The earliest write that any of it may stem from.
        Position oldest = UINT64_MAX;
        /// A write that may have reached only some holders was then frozen in a layer that it reads.
        bool frozen_over_write = false;
    };

    [[nodiscard]] Result<> check_bytes(const Spot& spot) const;
    [[nodiscard]] Result<> check_eio(const Call& call) const;
    [[nodiscard]] bool may_be_lost(std::string_view image, std::uint64_t block, Span span) const;

    [[nodiscard]] Contents contents_of(const Spot& spot, Span span) const;
    [[nodiscard]] Contents contents_of_snapshot(const Spot& spot, Position until) const;
    [[nodiscard]] Contents brought_by(const Ledger::Reset& reset, const Spot& spot, Position until) const;
    [[nodiscard]] bool has_gap(const Spot& spot, Span span) const;
    [[nodiscard]] const std::vector<const Call*>& calls_on(const Spot& spot) const;

    const Ledger& ledger_;
    /// Has every piece of a VDI about which anything is known.
    std::map<Spot, std::vector<const Call*>> calls_;
};

}  // namespace sheepfold::sim
