#pragma once

#include "safekeeping/snapshots.h"
#include "transfer/pacer.h"

namespace sheepfold::collie {

struct Mirrored {
    struct Vdi {
        std::string name;
        /// Of the point that both sides now have.
        std::string tag;
        std::uint64_t bytes_sent = 0;
    };

    std::vector<Vdi> vdis;
    Troubles troubles;
};

/// Brings the far copies of those VDIs, or of all, up to this moment. All that it must remember is in the two
/// clusters, so it may be cut off anywhere.
Result<Mirrored> mirror_once(Session& near, Session& far, const std::vector<std::string>& names,
                             Pacer& pacer);

}  // namespace sheepfold::collie
