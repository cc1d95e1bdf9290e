#pragma once

#include <string>

#include "control/membership/state.h"

namespace sheepfold::membership {

/// How to treat a run that has introduced itself.
struct Verdict {
    enum class Kind : std::uint8_t {
        accept,
        /// It may yet refuse us, or turn out to be a proper restart.
        ignore,
        refuse,
    };

    Kind kind = Kind::accept;
    pb::Control::Refusal::Cause cause = pb::Control::Refusal::OTHER;
    /// Worded for the operator of the refused node.
    std::string reason;
};

/// Keeps out the stores of other clusters, copies and old backups, forks, and nodes declared lost.
Verdict judge(const Report& report, const State& state);

/// For a store that is refused as a copy. `evidence` completes a sentence.
std::string copied_store_reason(std::string_view evidence);
std::string forked_store_reason();

}  // namespace sheepfold::membership
